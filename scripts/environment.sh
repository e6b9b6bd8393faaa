# Sourced by the other scripts. Goes to the repository's root, and defines `install FOLDER PIP-ARGUMENTS...`,
# which makes a virtual environment if there is none, and installs into it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

install() {
    [ -x "$1/bin/pip" ] || "${PYTHON:-python3}" -m venv "$1"
    echo "Installing into $1" >&2
    "$1/bin/python" -m pip install --quiet --disable-pip-version-check "${@:2}"
}

conda_prefix() {  # a folder that is made unless it is there, and micromamba's arguments
    [ -s "$1/conda-meta/history" ] || micromamba create --yes --quiet --prefix "$PWD/$1" --channel conda-forge "${@:2}"
}

run_tests() {  # the environment's folder, and pytest's arguments
    "$1/bin/python" -m pytest --numprocesses auto --maxprocesses 8 --dist worksteal "${@:2}"
}
