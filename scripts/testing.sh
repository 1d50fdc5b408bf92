# Sourced by ./run: which tests run where.

# two_at_a_time FUNCTION PART...: most tests keep only one core busy. Each part's output comes as it ends.
two_at_a_time() {
    local function=$1 logs part
    shift
    logs=$(mktemp -d)
    for part in "$@"; do
        # macOS's bash has no `wait -n`.
        while (($(jobs -rp | wc -l) >= 2)); do sleep 0.2; done
        {
            "$function" "$part" >"$logs/$part.log" 2>&1 || touch "$logs/$part.failed"
            printf '\nrun: %s\n%s\n' "$part" "$(<"$logs/$part.log")"
        } &
    done
    wait
    local failed
    failed=$(cd "$logs" && ls | sed -n 's/\.failed$//p')
    rm -r "$logs"
    [[ -z $failed ]] || fail "these failed:" $failed
}

TEST_PARTS=(wheel-5.2 program final-5.3 wheel-5.3 viewport-5.3 pictures-5.3 lighting-5.3)

# in_wheel BPY BACKEND MARKERS
in_wheel() {
    local backend=$2
    is_linux || backend=METAL
    SPLAT_STREAM_EXPECT_BACKEND=$backend "$DEV/$1/bin/python" -P -m pytest -m "$3" "${ARGUMENTS[@]}"
}

run_test_part() {
    case $1 in
    wheel-5.2) in_wheel bpy52 OPENGL "not program" ;;
    # In five processes, because one can draw only so much on software Vulkan: see render/mappings.py.
    final-5.3) in_wheel bpy53 VULKAN "gpu and final and not (lighting or program)" ;;
    lighting-5.3) in_wheel bpy53 VULKAN "lighting" ;;
    wheel-5.3) in_wheel bpy53 VULKAN "gpu and not (final or picture or program or viewport)" ;;
    viewport-5.3) in_wheel bpy53 VULKAN "viewport and not picture" ;;
    pictures-5.3) in_wheel bpy53 VULKAN "picture and not (final or program)" ;;
    program) "$DEV/bpy52/bin/python" -P -m pytest -m program "${ARGUMENTS[@]}" ;;
    # pytest exits with 5 when the arguments select no test of this part.
    esac || { (($? == 5)) && ((${#ARGUMENTS[@]} > 1)) && touch "$EMPTY_PARTS/$1"; }
}

run_tests() {
    setup_test
    if [[ -z ${BLENDER-} ]] && has_sid_blender; then
        export BLENDER=$ROOT/scripts/blender-sid
    fi
    [[ -n ${BLENDER-} ]] || note "tests of the real program will skip: set BLENDER, or run ./run setup blender"
    (($#)) || cd "$ROOT"
    ARGUMENTS=(--color=no "$@")
    EMPTY_PARTS=$(mktemp -d)
    trap 'rm -r "$EMPTY_PARTS"' EXIT
    note "running the tests in parts, two at a time; each prints when it ends"
    two_at_a_time run_test_part "${TEST_PARTS[@]}"
    (($(ls "$EMPTY_PARTS" | wc -l) < ${#TEST_PARTS[@]})) || fail "these arguments select no test"
}

# check_pictures BACKEND PATH COMMAND...: the command must run pytest.
check_pictures() {
    note "the picture tests on $1, by the $2 path"
    SPLAT_STREAM_EXPECT_BACKEND=$1 "${@:3}" -q -p no:cacheprovider -m picture --draw-path="$2" tests/{formats,rad,render}
}

check_platform() {
    local pytest=(-P -m pytest)
    case $1 in
    # ./run test has run the software path on the first two.
    opengl-5.2) check_pictures OPENGL hardware "$DEV/bpy52/bin/python" "${pytest[@]}" ;;
    vulkan-5.3) check_pictures VULKAN hardware "$DEV/bpy53/bin/python" "${pytest[@]}" ;;
    opengl-5.3)
        local python=(env VK_ICD_FILENAMES=/none VK_DRIVER_FILES=/none "$DEV/bpy53/bin/python" "${pytest[@]}")
        check_pictures OPENGL software "${python[@]}" && check_pictures OPENGL hardware "${python[@]}"
        ;;
    vulkan-5.2)
        local program=(scripts/blender-sid -b --factory-startup --gpu-backend vulkan --python-exit-code 1
            --python tests/platforms/in_program.py --)
        check_pictures VULKAN software "${program[@]}" && check_pictures VULKAN hardware "${program[@]}"
        ;;
    shipped)
        "$DEV/shipped/bin/python" "${pytest[@]}" -q -m "not program" tests/{flat,formats,lod,rad,streaming} \
            tests/render/test_{auto,drawing,viewport}.py tests/final/test_meshes.py
        ;;
    windows | metal | validation) "$DEV/bpy52/bin/python" "${pytest[@]}" -q "tests/platforms/test_$1.py" ;;
    *) fail "there is no platform '$1'; there are ${PLATFORMS[*]}" ;;
    esac
}

PLATFORMS=(vulkan-5.2 opengl-5.3 opengl-5.2 vulkan-5.3 shipped windows metal validation)

run_platform_tests() {
    setup_platforms
    cd "$ROOT"
    two_at_a_time check_platform "${@:-${PLATFORMS[@]}}"
}
