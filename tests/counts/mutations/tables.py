"""The campaign's counts, as Markdown."""

from tests.counts.mutations.planting import TOLERANCES

_FAILED, _UNDECIDED = ("fail", "error"), ("inconclusive", "refused")


def _table(titles, rows):
    for row in (titles, ["---"] * len(titles), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()


def _having(rows, *statuses):
    return [row for row in rows if row["status"] in statuses]


def _groups(rows, key):
    """Yield each value of the key with its rows, and then all."""
    for value in dict.fromkeys(map(key, rows)):
        yield value, [row for row in rows if key(row) == value]
    yield "all", rows


def _list(title, rows):
    for row in rows:
        about = ", ".join(str(row[key]) for key in ("subject", "kind", "fault", "target", "precision") if row.get(key))
        said = " ".join(row["said"].split())[-400:]
        print(f"{title}: {row['id']} ({about}), {row['status']} in {row['route']}. {said}")


def _fault_counts(rows):
    matter = [row for row in rows if row["matters"]]
    failed = _having(matter, *_FAILED)
    others = len(_having(matter, *_UNDECIDED)), len(_having(matter, "pass"))
    return len(rows), len(matter), len(failed), *others, sum(row["located"] for row in failed)


def _show_faults(faults):
    titles = ("Planted", "Beyond the tolerance", "Failed", "Inconclusive", "Passed", "Located")
    for title, key in (("Kind", "kind"), ("Precision", "precision"), ("Format", "target")):
        rows = [
            (route, value, *_fault_counts(group))
            for route in ("verify", "convert")
            for value, group in _groups([row for row in faults if row["route"] == route], lambda row, k=key: row[k])
        ]
        _table(("Route", title, *titles), rows)
    for precision in ("fp16", "int8"):
        rows = [row for row in faults if (row["precision"], row["route"]) == (precision, "verify")]
        rows = [row for row in rows if row.get("rms_on_one_photo", 0) > TOLERANCES[precision]]
        passed = len(_having(rows, "pass"))
        print(f"{precision}: {len(rows)} faults in layers move some single photo beyond the limit, and {passed} pass.")
    print()


def _show_pairs(pairs):
    def counts(rows):
        statuses = (["pass"], _UNDECIDED, _FAILED)
        return len(rows), sum(not row["has_scaling"] for row in rows), *(len(_having(rows, *s)) for s in statuses)

    own, others = ([row for row in pairs if (row["tool"] == "zoo") == is_own] for is_own in (True, False))
    tools = [(tool, rows) for tool, rows in _groups(others, lambda row: row["tool"]) if tool != "all"]
    groups = [("zoo", own), ("other tools", others), *tools, ("all", pairs)]
    titles = ("Written by", "Faithful pairs", "Without a scaling", "Pass", "Inconclusive", "Fail")
    _table(titles, [(name, *counts(rows)) for name, rows in groups])


def show(results):
    """Print the tables and each miss. Return whether all went as it should."""
    results = sorted(results, key=lambda row: row["order"])
    pairs, controls = ([row for row in results if key in row] for key in ("tool", "is_control"))
    faults = [row for row in results if "kind" in row and "is_control" not in row]
    matter = [row for row in faults if row["matters"]]
    if faults:
        _show_faults(faults)
    if pairs:
        _show_pairs(pairs)
    _list("Inconclusive", _having(matter + pairs + controls, *_UNDECIDED))
    _list("Error, counted as a failure", _having(matter, "error"))
    wrong = {
        "Passed beyond the tolerance": _having(matter, "pass"),
        "Faithful pairs that failed": _having(pairs, *_FAILED),
        "Controls that failed": _having(controls, *_FAILED, "refused"),
        "Crashes": _having(results, "crash"),
    }
    for title, rows in wrong.items():
        _list(title, rows)
    print(f"\n{len(_having(controls, 'pass'))} of {len(controls)} controls pass.")
    print(*(f"{title}: {len(rows)}." for title, rows in wrong.items()))
    return not any(wrong.values())
