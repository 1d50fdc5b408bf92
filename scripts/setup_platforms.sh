# Sourced by ./run, after setup.sh: what stands in for the systems and drivers that are not at hand.

need_conda() { find_conda >/dev/null || fail "install micromamba, mamba or conda, then try again"; }

# Windows's Python and bpy under Wine, for scripts/wine-python

has_windows_python() { cmp -s "$ROOT/requirements/windows.txt" "$DEV/windows/installed.txt"; }

make_windows_python() {
    need_conda
    note "installing Windows's Python and requirements/windows.txt into $DEV/windows"
    CONDA_SUBDIR=win-64 conda_create "$DEV/windows" python=3.13
    quietly "$DEV/bpy52/bin/python" -m pip install --require-hashes --no-deps --no-compile --upgrade \
        --platform win_amd64 --only-binary=:all: --target "$DEV/windows/Lib/site-packages" \
        --requirement "$ROOT/requirements/windows.txt"
    cp "$ROOT/requirements/windows.txt" "$DEV/windows/installed.txt"
}

has_wine_prefix() { [[ -f $DEV/wine/complete ]]; }

make_wine_prefix() {
    note "making a Wine prefix in $DEV/wine"
    rm -rf "$DEV/wine"
    mkdir "$DEV/wine"
    # The server writes the registry as it ends. Without the overrides, Wine offers to download Mono and Gecko.
    quietly env -u DISPLAY -u TMPDIR WINEPREFIX="$DEV/wine" WINEDLLOVERRIDES="mscoree=;mshtml=" \
        "$ROOT/scripts/in-sid" sh -c "wineboot --init && /usr/lib/x86_64-linux-gnu/wine/wineserver --wait"
    # This names the folder of the server that has just ended.
    rm -f "$DEV/wine/wineserver"
    touch "$DEV/wine/complete"
}

need_windows() {
    need_environment bpy52
    need_window_tools
    need_sid_packages wine wine64
    once has_windows_python make_windows_python
    once has_wine_prefix make_wine_prefix
}

# Blender's Metal headers, from the macOS wheel of each bpy environment

has_metal_headers() { cmp -s "$ROOT/requirements/$1.txt" "$DEV/metal/$1/installed.txt"; }

make_metal_headers() {
    note "cutting the Metal headers out of the macOS wheel, into $DEV/metal/$1"
    rm -rf "$DEV/metal/$1"
    quietly "$DEV/bpy52/bin/python" "$ROOT/scripts/metal_headers.py" "$ROOT/requirements/$1.txt" "$DEV/metal/$1"
    cp "$ROOT/requirements/$1.txt" "$DEV/metal/$1/installed.txt"
}

need_metal_headers() {
    need_environment bpy52
    need_packages clang++:clang
    once has_metal_headers make_metal_headers bpy52
    once has_metal_headers make_metal_headers bpy53
}

# Vulkan's validation layer

has_validation_layer() { [[ -f $DEV/validation/complete ]]; }

make_validation_layer() {
    need_conda
    note "installing Vulkan's validation layer from conda-forge into $DEV/validation"
    conda_create "$DEV/validation" "vulkan-validation-layers>=1.4.341"
    touch "$DEV/validation/complete"
}

need_validation_layer() { once has_validation_layer make_validation_layer; }
