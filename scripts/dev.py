"""Set up a fresh clone, then open the demo or run the tests. Needs only Python 3.11 or newer.

python scripts/dev.py demo [OPTIONS OF napari-pe demo]
python scripts/dev.py test [OPTIONS OF pytest]
python scripts/dev.py lowest [OPTIONS OF pytest]
"""

import ctypes.util
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MAIN, QT5, LOWEST = ROOT / ".venv", ROOT / ".venv-pyqt5", ROOT / ".venv-lowest"
# What Qt loads on Linux, as Debian and Ubuntu's package and the library's own name.
QT_LIBRARIES = {
    "libdbus-1-3": "dbus-1",
    "libegl1": "EGL",
    "libfontconfig1": "fontconfig",
    "libgl1": "GL",
    "libglib2.0-0": "glib-2.0",
    "libglx-mesa0": "GLX_mesa",
    "libsm6": "SM",
    "libxcb-cursor0": "xcb-cursor",
    "libxcb-icccm4": "xcb-icccm",
    "libxcb-image0": "xcb-image",
    "libxcb-keysyms1": "xcb-keysyms",
    "libxcb-randr0": "xcb-randr",
    "libxcb-render-util0": "xcb-render-util",
    "libxcb-shape0": "xcb-shape",
    "libxcb-xfixes0": "xcb-xfixes",
    "libxcb-xinerama0": "xcb-xinerama",
    "libxkbcommon-x11-0": "xkbcommon-x11",
}
VIRTUAL_SCREEN = {"xvfb": "xvfb-run", "xauth": "xauth"}
TEST_TOOLS = VIRTUAL_SCREEN | {
    "dcmtk": "dcmdump",
    "dicom3tools": "dciodvfy",
    "orthanc": "/usr/sbin/Orthanc",
    "orthanc-dicomweb": "/usr/share/orthanc/plugins/libOrthancDicomWeb.so",
    "strace": "strace",
}
XVFB = ("xvfb-run", "--auto-servernum", "--server-args=-screen 0 1920x1080x24")
# nnU-Net and what it imports. With its own requirements it would hold back the timm that we test.
NNUNET = (
    *("nnunetv2==2.8.1", "acvl-utils==0.2.6", "dynamic-network-architectures==0.4.4"),
    *("batchgenerators==0.25.5", "batchgeneratorsv2==0.3.6", "blosc2==4.18.0", "ndindex"),
    *("connected-components-3d", "einops", "future", "graphviz", "seaborn", "yacs"),
)
MAIN_STEPS = (["--editable", ".[gui,test]"], ["--no-deps", *NNUNET])
# Two processes, of which one gets all the tests that use the screen (see tests/conftest.py).
# One that the time limit ends is not replaced, as its successor would begin with the same test.
IN_PARALLEL = ("--numprocesses=2", "--dist=loadgroup", "--max-worker-restart=0")


def run(*command: object) -> None:
    code = subprocess.call([str(part) for part in command], cwd=ROOT)
    if code:
        sys.exit(code)


def program(environment: Path, name: str) -> Path:
    return environment / ("Scripts" if os.name == "nt" else "bin") / name


def apt_install(packages: list[str]) -> None:
    if not shutil.which("apt-get"):
        sys.exit(
            f"Install your system's equivalents of these, then run again: {' '.join(packages)}"
        )
    print(f"Installing system packages: {' '.join(packages)}", flush=True)
    root = ["sudo"] if os.geteuid() else []
    apt = [*root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get"]
    run(*apt, "update", "-qq")
    if "orthanc" in packages and shutil.which("systemctl"):
        # The package would start a PACS that listens on the network. The tests start their own.
        print("Orthanc's service stays off. To use it: systemctl unmask orthanc", flush=True)
        run(*root, "systemctl", "mask", "orthanc.service")
    run(*apt, "install", "-y", "-qq", *packages)


def prepare_linux(tools: dict[str, str]) -> None:
    missing = [name for name, lib in QT_LIBRARIES.items() if not ctypes.util.find_library(lib)]
    missing += [
        name for name, tool in tools.items() if not (shutil.which(tool) or Path(tool).is_file())
    ]
    if subprocess.run([sys.executable, "-c", "import ensurepip"], capture_output=True).returncode:
        missing.append(f"python3.{sys.version_info.minor}-venv")
    if missing:
        apt_install([*missing, "libgl1-mesa-dri", "fonts-dejavu-core"])


def install(environment: Path, *steps: list[str]) -> None:
    """Create an environment and run each pip step, unless it is up to date."""
    stamp = environment / "installed"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + repr(steps).encode())
    if stamp.exists() and stamp.read_text() == wanted.hexdigest():
        return
    print(f"Installing into {environment.name}. The first time takes a few minutes.", flush=True)
    run(sys.executable, "-m", "venv", environment.resolve())
    for step in steps:
        run(program(environment, "python"), "-m", "pip", "install", "--quiet", *step)
    stamp.write_text(wanted.hexdigest())


def read_project() -> dict:
    import tomllib

    return tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def floors() -> list[str]:
    """Return each library that the tests run with, pinned to the lowest version that we allow."""
    project = read_project()
    extras = (project["optional-dependencies"][name] for name in ("gui", "cluster", "kaggle"))
    lines = [*project["dependencies"], *(line for extra in extras for line in extra)]
    return [re.sub(r">=([\w.]+)[^;]*", r"==\1", line) for line in lines]


def without_training() -> list[str]:
    """Return the dependencies that prediction on a CPU needs, which spares a second torch."""
    project = read_project()
    training = ("torch", "timm", "segmentation-models-pytorch", "onnxscript", "xgboost", "lightgbm")
    needed = [line for line in project["dependencies"] if not line.startswith(training)]
    return needed + project["optional-dependencies"]["pyqt5"]


def demo(options: list[str]) -> None:
    screen = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
    unseen = sys.platform == "linux" and not screen
    if sys.platform == "linux":
        prepare_linux(VIRTUAL_SCREEN if unseen else {})
    install(MAIN, *MAIN_STEPS)
    if unseen:
        print(
            "There is no display, so the demo opens on a virtual one. Ctrl+C ends it.", flush=True
        )
    run(*(XVFB if unseen else ()), program(MAIN, "napari-pe"), "demo", *options)


def test(options: list[str]) -> None:
    """Without options, run every check; with them, just pytest."""
    screen = XVFB if sys.platform == "linux" else ()
    if screen:
        prepare_linux(TEST_TOOLS)
    install(MAIN, *MAIN_STEPS)
    if not options:
        run(program(MAIN, "ruff"), "check", ".")
        run(program(MAIN, "ruff"), "format", "--check", ".")
        run(program(MAIN, "mypy"))
        run(program(MAIN, "lint-imports"))
        tools = ["hypothesis", "pytest", "pytest-qt", "pytest-timeout"]
        install(QT5, [*without_training(), *tools], ["--no-deps", "--editable", "."])
        run(*screen, program(QT5, "pytest"), "-q", "tests/viewer/test_smoke.py")
    run(*screen, program(MAIN, "pytest"), *(options or IN_PARALLEL))


def lowest(options: list[str]) -> None:
    """Run pytest on the lowest versions. Their wheels are for Python 3.11 and 3.12."""
    screen = XVFB if sys.platform == "linux" else ()
    if screen:
        prepare_linux(TEST_TOOLS)
    install(LOWEST, ["--editable", ".[gui,test]", *floors()])
    # Old libraries use what their own, newer, dependencies have since deprecated.
    quiet = "-W", "ignore::DeprecationWarning"
    run(*screen, program(LOWEST, "pytest"), *quiet, *(options or IN_PARALLEL))


def check_python() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("napari-pe needs Python 3.11 or newer.")
    if sys.platform == "win32" and sys.version_info >= (3, 14):
        sys.exit("On Windows, use Python 3.11 to 3.13: pyjpegls has no wheel for a later one.")
    if sys.platform == "darwin" and platform.machine() != "arm64":
        sys.exit("PyTorch has no wheels for Intel Macs. On Apple silicon, use an arm64 Python.")


if __name__ == "__main__":
    check_python()
    commands = {"demo": demo, "test": test, "lowest": lowest}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]](sys.argv[2:])
