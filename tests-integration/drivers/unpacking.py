"""Drivers from Debian's packages, unpacked under .venv. Nothing in the system changes."""

import shutil
import subprocess
import sys
from pathlib import Path

HOME = Path(sys.prefix, "drivers")
LIBRARIES = "usr/lib/x86_64-linux-gnu"
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def _mirror():
    """Debian's archive, where this machine's apt finds it."""
    command = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    known = subprocess.check_output(command, text=True).split() if shutil.which("apt-get") else []
    mirror = next((uri for uri in known if uri.endswith("/debian/")), None)
    if mirror is None:
        sys.exit("drivers: these come from Debian's packages, so this needs Debian with its apt.")
    return mirror


def _unpacked(name, suites, *request, architecture="amd64"):
    """The root of a tree that holds what ``apt-get REQUEST`` would bring to an empty system."""
    root, work = HOME / name, HOME / f"{name}.partial"
    if root.exists():
        return root
    print(f"drivers: unpacking {' '.join(request[1:])} under {root}", file=sys.stderr)
    shutil.rmtree(work, ignore_errors=True)
    for folder in ("lists/partial", "archives/partial", "empty"):
        (work / folder).mkdir(parents=True)
    (work / "status").touch()
    sources = [f"deb [signed-by={_KEYRING}] {_mirror()} {suite} main\n" for suite in suites]
    (work / "sources.list").write_text("".join(sources))
    private = {
        "Dir::Etc::SourceList": work / "sources.list",
        "Dir::Etc::SourceParts": work / "empty",
        "Dir::State::Lists": work / "lists",
        "Dir::State::Status": work / "status",
        "Dir::Cache": work,
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "APT::Default-Release": suites[-1],
        "APT::Install-Recommends": "false",
        "APT::Get::Download-Only": "true",
        "APT::Sandbox::User": "root",
    }
    apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in private.items())]
    for command in (["update"], request):
        subprocess.run([*apt, *command], check=True, cwd=work / "archives")
    for package in (work / "archives").glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, work / "root"], check=True)
    (work / "root").rename(root)
    shutil.rmtree(work)
    return root


def mesa():
    """A recent Mesa with its shims for the kernel's drivers, and the libc that they need.

    It has validation layers of its own, since under old ones the runtime hides newer features.
    """
    wanted = "mesa-vulkan-drivers", "mesa-drm-shim", "libdrm-dev", "vulkan-validationlayers"
    return _unpacked("mesa-amd64", ["trixie", "trixie-backports"], "install", *wanted)


def mesa_for_arm():
    """The same for arm64, which alone has Mali's driver, with a Python that can run the runtime."""
    wanted = "mesa-vulkan-drivers", "mesa-drm-shim", "python3-numpy", "python3-cffi"
    suites = ["trixie", "trixie-backports"]
    return _unpacked("mesa-arm64", suites, "install", *wanted, architecture="arm64")


def emulator():
    """A program that runs one for arm64."""
    return _unpacked("qemu", ["trixie"], "download", "qemu-user") / "usr/bin/qemu-aarch64"


def translators():
    """SPIRV-Cross and glslang, as new as MoltenVK's own."""
    return _unpacked("translators", ["sid"], "install", "spirv-cross", "glslang-tools")


def within(root, program, *preloaded):
    """The command that runs a program on the libraries of an unpacked tree."""
    libraries = root / LIBRARIES
    preload = ["--preload", ":".join(map(str, preloaded))] if preloaded else []
    return [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, *preload, program]


def swiftshader():
    """The driver's manifest. Chromium's package is the one that carries it."""
    root = _unpacked("chromium", ["bookworm"], "download", "chromium-common")
    return root / "usr/lib/chromium/vk_swiftshader_icd.json"
