"""Finding the tritonserver program, and what it needs to run this environment's Python."""

import importlib.metadata
import importlib.util
import os
import shutil
import sys
import sysconfig
from pathlib import Path

from worldloom.world.errors import WorldloomError

INSTALL_HINT = 'install the extra with `pip install ".[triton-server]"` in a clone of worldloom'


def triton_program(scratch: Path) -> tuple[list[str], dict[str, str]]:
    """Return the start of the server's command, and its environment. `scratch` must last until the server is ready."""
    # The backend starts the model with bash. As the outermost shell, with a socket for input, it would read ~/.bashrc.
    environment = os.environ | {"SHLVL": "1"}
    package = importlib.util.find_spec("pytriton")
    if package is None or package.origin is None:
        if program := shutil.which("tritonserver"):  # as in NVIDIA's image
            return [program], environment
        raise WorldloomError(f"Triton Inference Server is not installed; {INSTALL_HINT}")
    if not importlib.metadata.version("numpy").startswith("1."):  # It would send empty tensors, with no error.
        raise WorldloomError(f"the Triton server of nvidia-pytriton needs NumPy 1; {INSTALL_HINT}")
    home = Path(package.origin).parent / "tritonserver"
    stubs = home / "python_backend_stubs" / sysconfig.get_python_version()
    if not stubs.is_dir():
        raise WorldloomError(f"nvidia-pytriton does not support Python {stubs.name}; use Python 3.11 or 3.12")
    (scratch / "python").mkdir()
    files = {file.name: file for file in (*(home / "backends" / "python").iterdir(), *stubs.iterdir())}
    for name, file in files.items():
        (scratch / "python" / name).symlink_to(file)
    # The backend embeds libpython, and takes its packages from the first python3 on the PATH.
    folders = {"LD_LIBRARY_PATH": sysconfig.get_config_var("LIBDIR"), "PATH": Path(sys.executable).parent}
    for variable, folder in folders.items():
        environment[variable] = os.pathsep.join(filter(None, (str(folder), environment.get(variable))))
    return [str(home / "bin" / "tritonserver"), f"--backend-directory={scratch}"], environment
