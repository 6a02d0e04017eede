import stat

from omni_ascend.engine.log import OLD_LOGS, RotatingLog


def test_logs_rotate_keep_the_newest_and_stay_private(tmp_path):
    log = RotatingLog(tmp_path / "logs/engine.log", max_bytes=10)
    for number in range(10):
        log.write(f"line {number}\n".encode())
    log.close()
    files = sorted((tmp_path / "logs").iterdir())
    assert [path.read_text() for path in files] == [f"line {9 - n}\n" for n in range(OLD_LOGS + 1)]
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}


def test_bytes_are_kept_as_they_come(tmp_path):
    data = "100% 你好\r\n".encode() + b"\xff"
    log = RotatingLog(tmp_path / "engine.log")
    log.write(data[:7])
    log.write(data[7:])
    assert (tmp_path / "engine.log").read_bytes() == data
    log.close()


def test_a_full_disk_stops_nothing(tmp_path, capsys):
    (tmp_path / "engine.log").symlink_to("/dev/full")
    log = RotatingLog(tmp_path / "engine.log")
    log.write(b"lost\n")
    log.close()
    assert capsys.readouterr().err == ""
