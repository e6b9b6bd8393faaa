import io
import shutil
import subprocess
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from packtool.sources.archives.tar_headers import TarDamageError, tar_members

FORMATS = {tarfile.REGTYPE: "file", tarfile.DIRTYPE: "folder", tarfile.LNKTYPE: "hard link", tarfile.SYMTYPE: "other"}
NAMES = st.lists(st.text("aé. =\n\udcff", min_size=1, max_size=70), min_size=1, max_size=3).map("/".join)


def ours(data):
    return [
        (each.name.rstrip("/"), each.kind, each.offset, each.size, each.link) for each in tar_members(io.BytesIO(data))
    ]


def tarfiles(data):
    with tarfile.open(fileobj=io.BytesIO(data), encoding="utf-8") as archive:
        return [(each.name, FORMATS[each.type], each.offset_data, each.size, each.linkname) for each in archive]


@given(
    members=st.lists(
        st.tuples(NAMES, st.sampled_from(list(FORMATS)), st.integers(0, 1100), NAMES), min_size=1, max_size=4
    ),
    form=st.sampled_from([tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT]),
    cut=st.floats(0, 1),
)
def test_members_are_those_that_tarfile_lists_and_every_cut_shows(members, form, cut):
    options = {"format": form, "encoding": "utf-8", "pax_headers": {"comment": "as git writes"}}
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w", **options) as archive:
        for name, kind, size, target in [("first", tarfile.REGTYPE, 1, ""), *members]:
            member = tarfile.TarInfo(name)
            member.type, member.size = kind, size * (kind == tarfile.REGTYPE)
            member.linkname = target if member.islnk() or member.issym() else ""
            try:
                archive.addfile(member, io.BytesIO(b"x" * size))
            except ValueError:  # the name is too long for ustar
                continue
        end = archive.offset + 512
    assert ours(buffer.getvalue()) == tarfiles(buffer.getvalue())
    with pytest.raises(TarDamageError):
        ours(buffer.getvalue()[: int(cut * (end - 1))])


@pytest.mark.parametrize("form", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_a_member_of_more_than_8_gigabytes(form):
    member = tarfile.TarInfo("a")
    member.size = 9 << 30
    assert next(tar_members(io.BytesIO(member.tobuf(form)))).size == 9 << 30


@pytest.mark.skipif(not shutil.which("tar"), reason="there is no tar")
@pytest.mark.parametrize("form", ["gnu", "posix"])
def test_a_sparse_file_is_not_taken_for_its_stored_bytes(tmp_path, form):
    with (tmp_path / "holes").open("wb") as file:
        for at in range(9):
            file.seek(at << 20)
            file.write(b"x")
    (tmp_path / "plain").write_text("abc")
    command = ["tar", "--create", "--sparse", f"--format={form}", "holes", "plain"]
    packed = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    assert [(name, kind) for name, kind, *_ in ours(packed)] == [("holes", "other"), ("plain", "file")]
