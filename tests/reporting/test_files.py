import errno
import os
import stat
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from safetensors.torch import save_file

from attacktrain import EvalArgs, RunError, UsageError, evaluate
from attacktrain.reporting import files


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def model(texts):
    return [[0.5, float("good" in text)] for text in texts]


def test_a_full_disk_leaves_the_old_report_and_shows_the_figures(tmp_path, monkeypatch, capsys):
    report = tmp_path / "report.html"
    evaluate(model, [("good", 1)], EvalArgs(report=str(report), silent=True), attacks=[])
    earlier = report.read_text()

    def half(path, text, **_):
        path.write_bytes(text[:20].encode())
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", half)
    with pytest.raises(RunError, match="Free some space, then try again"):
        evaluate(model, [("good", 1)], EvalArgs(report=str(report), validity=False, silent=True), attacks=["pruthi"])
    assert (report.read_text(), os.listdir(tmp_path)) == (earlier, ["report.html"])
    assert "robust accuracy" in capsys.readouterr().err


def test_a_folder_that_takes_no_file_is_refused_before_the_model_is_asked(tmp_path, monkeypatch):
    def denied(**_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(files.tempfile, "TemporaryFile", denied)
    with pytest.raises(UsageError, match=r"Read-only file system\. Choose another `report`"):
        evaluate(pytest.fail, [("good", 1)], EvalArgs(report=str(tmp_path / "new/report.html")))


def test_a_replaced_file_keeps_its_mode_and_its_links(tmp_path):
    real, link = tmp_path / "real.json", tmp_path / "link.json"
    real.touch(0o600)
    link.symlink_to(real)
    files.write_json(link, [])
    assert (link.is_symlink(), real.read_text(), mode(real)) == (True, "[]", 0o600)


@pytest.mark.parametrize(("umask", "expected"), [(0o022, 0o644), (0o007, 0o660), (0o077, 0o600)])
def test_weights_get_the_mode_that_the_umask_gives(tmp_path, umask, expected):
    before = os.umask(umask)
    try:
        files.write_folder(tmp_path / "model", lambda into: save_file({"w": torch.ones(1)}, into / "w.safetensors"))
    finally:
        os.umask(before)
    assert mode(tmp_path / "model/w.safetensors") == expected


def test_the_old_folder_comes_back_if_the_new_one_cannot_take_its_name(tmp_path, monkeypatch):
    files.write_folder(tmp_path / "model", lambda into: (into / "old").touch())
    rename = Path.rename

    def failing(path, target):
        if path.name.startswith(".partial"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", failing)
    with pytest.raises(RunError):
        files.write_folder(tmp_path / "model", lambda into: (into / "new").touch())
    assert (os.listdir(tmp_path), os.listdir(tmp_path / "model")) == (["model"], ["old"])


def test_a_disk_without_locks_is_used_with_a_warning(tmp_path, monkeypatch, caplog):
    def unsupported(*_, **__):
        raise NotImplementedError

    monkeypatch.setattr(FileLock, "acquire", unsupported)
    files.FolderLock(tmp_path / ".lock", tmp_path).release()
    assert "no locks" in caplog.text
