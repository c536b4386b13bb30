# Sourced by the other scripts. `environment EXTRA...` makes the virtual environment if it is missing, installs
# jaxtd with those extras if anything has changed, and sets $python.
# PYTHON chooses the interpreter, and JAXTD_VENV the folder.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${JAXTD_VENV:-$root/.venv}
python=$venv/bin/python

new_enough_python() {
    local candidate
    # 3.12 first: it gets a newer JAX than 3.11, which is faster on the CPU.
    for candidate in ${PYTHON:-python3.12 python3 python3.13 python3.11}; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    echo "error: jaxtd needs Python 3.11 or later. Install it, or point PYTHON at it." >&2
    return 2
}

# cuda13 needs driver 580 and compute capability 7.5 on every card; anything else takes cuda12.
cuda_extra() {
    local cards
    cards=$(nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null) || return 0
    awk -F', *' 'NF { seen = 1; if ($1 + 0 < 580 || $2 + 0 < 7.5) old = 1 }
        END { if (seen) print old ? "cuda12" : "cuda13" }' <<<"$cards"
}

environment() {
    local extras stamp interpreter pins=()
    extras=$(IFS=,; echo "$*")
    if [ ! -x "$venv/bin/pip" ]; then
        interpreter=$(new_enough_python) || exit 2
        echo "Making the virtual environment $venv" >&2
        "$interpreter" -m venv "$venv" >&2
    fi
    stamp=$venv/.installed-$({ echo "$root $extras"; cat "$root/pyproject.toml" "$root/constraints.txt"; } | cksum | cut -d' ' -f1)
    if [ ! -e "$stamp" ]; then
        echo "Installing jaxtd${extras:+[$extras]}; this takes a few minutes, once." >&2
        [ -n "${JAXTD_UNPINNED:-}" ] || pins=(--constraint "$root/constraints.txt")
        "$python" -m pip install --quiet --disable-pip-version-check ${pins[@]+"${pins[@]}"} \
            --editable "$root${extras:+[$extras]}" >&2
        touch "$stamp"
    fi
}
