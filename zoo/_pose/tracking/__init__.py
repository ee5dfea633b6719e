"""`zoo track`: `driver` hands the steps in `tasks` to an executor, and each video's `run` writes its outputs."""
