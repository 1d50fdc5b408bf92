from tests.support.sog_writer import random_splats, write_streamed


def test_it_stores_its_result_in_the_chosen_cache(command, tmp_path):
    scene = write_streamed(tmp_path / "scene", [[random_splats(200), random_splats(20)]])
    result = command("analyze", scene, "--cache-folder", "cache")
    assert result.returncode == 0
    assert result.stdout.endswith("analyzed\n")
    assert list((tmp_path / "cache").iterdir())


def test_it_fails_when_the_result_cannot_be_kept(command, tmp_path):
    scene = write_streamed(tmp_path / "scene", [[random_splats(200), random_splats(20)]])
    (tmp_path / "file").touch()
    result = command("analyze", scene, "--cache-folder", "file/cache")
    assert (result.returncode, result.stdout) == (1, "")
    assert "cache" in result.stderr.splitlines()[-1]


def test_a_single_level_has_nothing_to_measure(command, markers):
    assert command("analyze", markers).stdout.endswith("there are no levels to compare\n")
