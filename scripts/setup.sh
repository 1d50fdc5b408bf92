# Sourced by ./run. Each need_* function returns at once, in silence, when its part is complete.
# Everything but system packages goes into one folder, which checkouts share and which is safe to delete.

DEV=${SPLAT_STREAM_DEV:-${XDG_CACHE_HOME:-$HOME/.cache}/splat-stream-dev}
[[ $DEV == /* ]] || DEV=$PWD/$DEV
export SPLAT_STREAM_DEV=$DEV

note() { echo "run: $*" >&2; }
fail() { note "$*"; exit 1; }
has() { command -v "$1" >/dev/null; }
is_linux() { [[ $OSTYPE == linux* ]]; }

# Shows a command's output only when it fails.
quietly() {
    local output
    output=$("$@" 2>&1 </dev/null) && return
    tail -n 30 <<<"$output" >&2
    fail "this failed: $*"
}

# once CHECK MAKE [ARGUMENT]: of several runs that start together, one makes the part and the others wait.
once() {
    "$1" "${3-}" && return
    mkdir -p "$DEV"
    (
        if has flock; then flock 9; fi
        "$1" "${3-}" || "$2" "${3-}"
    ) 9>"$DEV/.$2.lock"
}

# System packages

as_root() {
    if ((EUID == 0)); then "$@"; else sudo -n "$@"; fi
}

install_packages() {
    has apt-get || fail "install these with your package manager (Debian's names), then try again: $*"
    as_root true 2>/dev/null || fail "install these, then try again: sudo apt-get install $*"
    note "installing $*"
    # One unreachable source fails the update, yet the packages may be in another.
    as_root apt-get update -qq >/dev/null 2>&1 || true
    quietly as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y --no-install-recommends -o DPkg::Lock::Timeout=300 "$@"
}

# Each argument is FILE:PACKAGE, where FILE is a shared library or a program.
need_packages() {
    is_linux || return 0
    local libraries pair missing=()
    libraries=$(PATH=$PATH:/sbin:/usr/sbin ldconfig -p)
    for pair in "$@"; do
        [[ $libraries == *"/${pair%:*}"* ]] || PATH=$PATH:/usr/sbin has "${pair%:*}" || missing+=("${pair#*:}")
    done
    ((${#missing[@]} == 0)) || install_packages "${missing[@]}"
}

need_drawing_libraries() {
    need_packages libX11.so.6:libx11-6 libXrender.so.1:libxrender1 libXfixes.so.3:libxfixes3 \
        libXi.so.6:libxi6 libXext.so.6:libxext6 libxkbcommon.so.0:libxkbcommon0 libSM.so.6:libsm6 \
        libICE.so.6:libice6 libGL.so.1:libgl1 libEGL.so.1:libegl1
}

need_window_tools() { need_packages Xvfb:xvfb xdotool:xdotool; }

# Python

find_python() {
    local candidate
    for candidate in python3.13 python3 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.13*/bin/python \
        "$DEV"/python/bin/python "$DEV"/uv-python/*/bin/python3.13; do
        "$candidate" -c 'import sys, ensurepip; assert sys.version[:5] == "3.13."; print(sys.executable)' \
            2>/dev/null && return
    done
    return 1
}

need_uv() {
    for UV in uv "$DEV/uv/bin/uv"; do
        "$UV" --version >/dev/null 2>&1 && return
    done
    python3 -m pip install --quiet --upgrade --target "$DEV/uv" uv >/dev/null 2>&1
}

find_conda() { command -v micromamba || command -v mamba || command -v conda; }

conda_create() {
    local folder=$1
    shift
    rm -rf "$folder"
    quietly "$(find_conda)" create --yes --prefix "$folder" --override-channels --channel conda-forge "$@"
}

has_python() { find_python >/dev/null; }

make_python() {
    note "getting Python 3.13"
    if need_uv && "$UV" python install --no-bin --install-dir "$DEV/uv-python" 3.13 >/dev/null 2>&1; then
        return
    fi
    find_conda >/dev/null ||
        fail "install Python 3.13 with its venv module (or uv or micromamba, to fetch it), then try again"
    conda_create "$DEV/python" python=3.13
}

# An environment is complete when it holds a copy of the lock file that it was made from.
has_environment() { [[ -x $DEV/$1/bin/python ]] && cmp -s "$ROOT/requirements/$1.txt" "$DEV/$1/installed.txt"; }

make_environment() {
    local lock=$ROOT/requirements/$1.txt
    once has_python make_python
    note "installing requirements/$1.txt into $DEV/$1"
    quietly "$(find_python)" -m venv --clear "$DEV/$1"
    quietly "$DEV/$1/bin/python" -m pip install --require-hashes --no-deps --requirement "$lock"
    cp "$lock" "$DEV/$1/installed.txt"
}

need_environment() { once has_environment make_environment "$1"; }

# Vulkan, Node and PlayCanvas's converter

LAVAPIPE=$DEV/conda/share/vulkan/icd.d/lvp_icd.$HOSTTYPE.json

has_conda_tools() { [[ -f $LAVAPIPE && -x $DEV/conda/bin/node && -s $DEV/conda/conda-meta/history ]]; }

make_conda_tools() {
    note "installing Mesa 26 and Node from conda-forge into $DEV/conda"
    conda_create "$DEV/conda" "mesa-lavapipe>=26" "nodejs>=22"
}

# Fails where there is no way to get them.
conda_tools_available() { has_conda_tools || { is_linux && find_conda >/dev/null; }; }

# A real GPU is used as it is. Without one: lavapipe, and a recent one, since EEVEE crashes on Mesa 22.
need_vulkan() {
    is_linux || return 0
    need_packages libvulkan.so.1:libvulkan1
    if [[ -n ${VK_ICD_FILENAMES-}${VK_DRIVER_FILES-} || -e /dev/nvidiactl ]]; then
        return
    elif [[ ! -e /dev/dri/renderD128 ]] && conda_tools_available; then
        once has_conda_tools make_conda_tools
        export VK_ICD_FILENAMES=$LAVAPIPE
    else
        need_packages libvulkan_lvp.so:mesa-vulkan-drivers
    fi
}

has_node() { node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)' 2>/dev/null && has npm; }

# npm writes node_modules/.package-lock.json last.
has_converter() {
    local version
    version=$(sed -n 's/.*splat-transform": "\(.*\)".*/\1/p' "$ROOT/scripts/converter/package.json")
    [[ -f $DEV/converter/node_modules/.package-lock.json ]] &&
        grep -qsF "\"version\": \"$version\"" "$DEV/converter/node_modules/@playcanvas/splat-transform/package.json"
}

make_converter() {
    note "installing @playcanvas/splat-transform into $DEV/converter"
    mkdir -p "$DEV/converter"
    cp "$ROOT"/scripts/converter/package{,-lock}.json "$DEV/converter"
    quietly npm ci --prefix "$DEV/converter" --no-audit --no-fund
}

need_node() {
    if ! has_node; then
        conda_tools_available || fail "install Node 22 or later, with npm, then try again"
        once has_conda_tools make_conda_tools
        export PATH=$DEV/conda/bin:$PATH
    fi
}

need_converter() {
    need_vulkan
    need_node
    once has_converter make_converter
    export SPLAT_TRANSFORM=$DEV/converter/node_modules/.bin/splat-transform
}

has_validator() {
    [[ -f $DEV/validator/node_modules/.package-lock.json ]] &&
        cmp -s "$ROOT/scripts/validator/package-lock.json" "$DEV/validator/package-lock.json"
}

# Its install scripts fetch binaries from outside npm, which it needs only for SQLite archives.
make_validator() {
    note "installing 3d-tiles-validator into $DEV/validator"
    mkdir -p "$DEV/validator"
    cp "$ROOT"/scripts/validator/package{,-lock}.json "$DEV/validator"
    quietly npm ci --prefix "$DEV/validator" --ignore-scripts --no-audit --no-fund
}

need_validator() {
    need_node
    once has_validator make_validator
    export TILES_VALIDATOR=$DEV/validator/node_modules/.bin/3d-tiles-validator
}

# The Blender program, from Debian sid, for scripts/blender-sid

has_sid_blender() { [[ -x $DEV/sid/usr/bin/blender ]]; }

install_in_chroot() {
    local root=$1 PATH=$PATH:/usr/sbin:/sbin
    shift
    quietly chroot "$root" env -u TMPDIR DEBIAN_FRONTEND=noninteractive LC_ALL=C.UTF-8 \
        apt-get install -y --no-install-recommends "$@"
    quietly chroot "$root" apt-get clean
}

make_sid_blender() {
    is_linux && ((EUID == 0)) ||
        fail "the chroot needs root on Linux; instead, set BLENDER to a Blender 5.2 or later program"
    # This also refreshes apt's lists, which name the mirror, and the keys that sign sid.
    install_packages debootstrap debian-archive-keyring
    local partial=$DEV/sid.partial PATH=$PATH:/usr/sbin:/sbin mirror
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    note "installing Debian sid's Blender into $DEV/sid (1.8 GB)"
    rm -rf --one-file-system "$partial" "$DEV/sid"
    # In a mount namespace, an interrupted debootstrap leaves nothing mounted.
    quietly unshare --mount debootstrap --variant=minbase sid "$partial" ${mirror:+"$mirror"}
    apt-config dump Acquire::http >"$partial/etc/apt/apt.conf.d/50host"
    install_in_chroot "$partial" blender python3-numpy python3-cattr python3-requests python3-zstandard \
        libgl1-mesa-dri libglx-mesa0 libegl-mesa0 libegl1 libgl1 mesa-vulkan-drivers libsm6 libice6 libxrender1
    ln -sf ../proc/self/mounts "$partial/etc/mtab"
    mv "$partial" "$DEV/sid"
}

need_sid_blender() { once has_sid_blender make_sid_blender; }

# has_sid_packages "NAME...": dpkg fails on a name that it has never seen.
has_sid_packages() {
    local states
    states=$(dpkg-query --admindir="$DEV/sid/var/lib/dpkg" --show --showformat='${db:Status-Status}\n' $1 2>/dev/null) &&
        ! grep -qvx installed <<<"$states"
}

make_sid_packages() {
    ((EUID == 0)) || fail "adding $1 to the chroot needs root"
    note "installing $1 into $DEV/sid"
    # Sid drops a package's file as soon as a newer one arrives. If this fails, the old lists may still do.
    PATH=$PATH:/usr/sbin:/sbin chroot "$DEV/sid" env -u TMPDIR apt-get update >/dev/null 2>&1 || true
    install_in_chroot "$DEV/sid" $1
}

need_sid_packages() {
    need_sid_blender
    once has_sid_packages make_sid_packages "$*"
}
