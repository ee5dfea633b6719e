"""Finding an installed browser, and starting it without a screen, a history or a network."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from zoo._core import machine
from zoo._inference.runner import NoDevice

BROWSER_KEY = "ZOO_BROWSER"
_COMMANDS = ("google-chrome", "google-chrome-stable", "chromium", "chromium-browser", "microsoft-edge", "firefox")
_ON_MACOS = ("Google Chrome", "Chromium", "Microsoft Edge", "Firefox")
_ON_WINDOWS = ("Google/Chrome/Application/chrome", "Microsoft/Edge/Application/msedge", "Mozilla Firefox/firefox")
_LONGEST_TEMPORARY_PATH = 36
"""Chromium puts a socket below it, and the path of a socket has 107 bytes."""
OFF_THE_NETWORK = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
_CHROMIUM_FLAGS = (
    *("--headless", "--no-first-run", "--no-default-browser-check", "--disable-extensions", "--disable-breakpad"),
    *("--password-store=basic", "--use-mock-keychain", "--disable-dev-shm-usage"),
    *("--disable-background-timer-throttling", "--disable-renderer-backgrounding"),
    "--enable-unsafe-webgpu",
)
_FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.trr.mode": 5,
    "app.update.disabledForTesting": True,
    "datareporting.policy.dataSubmissionEnabled": False,
    "browser.shell.checkDefaultBrowser": False,
    "dom.webgpu.enabled": True,
}


def find_browser() -> str:
    if chosen := os.environ.get(BROWSER_KEY):
        if found := shutil.which(Path(chosen).expanduser()):
            return found
        raise NoDevice(f"{BROWSER_KEY} is '{chosen}', which is no program. Set it to a browser's path, or unset it")
    places = [*_COMMANDS]
    if sys.platform == "darwin":
        places += [f"/Applications/{name}.app/Contents/MacOS/{name}" for name in _ON_MACOS]
    if sys.platform == "win32":
        roots = [os.environ.get(name) for name in ("PROGRAMFILES", "PROGRAMFILES(X86)", "LOCALAPPDATA")]
        places += [f"{root}/{name}.exe" for name in _ON_WINDOWS for root in roots if root]
    if found := next(filter(None, map(shutil.which, places)), None):
        return found
    raise NoDevice(f"no browser was found. Install Chrome, Edge, Chromium or Firefox, or set {BROWSER_KEY} to its path")


def launch(program: str, url: str) -> subprocess.Popen[bytes]:
    """Return the browser's guardian. Closing its standard input ends both, and its standard error says what failed."""
    is_too_deep = sys.platform == "linux" and len(tempfile.gettempdir()) > _LONGEST_TEMPORARY_PATH
    profile = Path(tempfile.mkdtemp(prefix="zoo-browser-", dir="/tmp" if is_too_deep else None))
    is_firefox = "firefox" in Path(program).name.lower()
    flags = _firefox_flags(profile) if is_firefox else _chromium_flags(profile)
    return subprocess.Popen(
        [sys.executable, "-P", str(Path(__file__).with_name("guardian.py")), str(profile), program, *flags, url],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
        # What a killed browser leaves in the temporary folder goes with its profile.
        env=os.environ | {"TMPDIR": str(profile)},
    )


def _chromium_flags(profile: Path) -> list[str]:
    flags, features = [*_CHROMIUM_FLAGS, *OFF_THE_NETWORK], ["WebMachineLearningNeuralNetwork"]
    # Headless, it leaves the GPU alone unless told. Told to use one that is not there, it may lose WebGPU altogether.
    if sys.platform != "linux":
        flags.append("--enable-gpu")
    elif any(not adapter.is_software for adapter in machine.vulkan_adapters()):
        flags += ["--enable-gpu", "--use-angle=vulkan", "--disable-vulkan-surface"]
        features.append("Vulkan")
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # As root, Chromium does not start with its sandbox.
        flags.append("--no-sandbox")
    return [*flags, f"--enable-features={','.join(features)}", f"--user-data-dir={profile}"]


def _firefox_flags(profile: Path) -> list[str]:
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in _FIREFOX_PREFERENCES.items()]
    (profile / "user.js").write_text("".join(lines), "utf-8")
    return ["--headless", "--no-remote", "--profile", str(profile)]
