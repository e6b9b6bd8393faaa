"""The one end of every command that converts samples: drafts become manifests, which are checked and then published."""

from collections.abc import Sequence

from packtool.pack import Manifest
from packtool.sources.report import Report
from packtool.storage.place import Place
from packtool.write.commit import checks
from packtool.write.commit.draft import Draft, commit
from packtool.write.commit.naming import with_named_classes
from packtool.write.options import Options


def checked_manifests(drafts: Sequence[Draft], options: Options, report: Report) -> dict[Place, Manifest]:
    """The first draft is the training split's. It stops if the result leaves a doubt."""
    manifests = {draft.folder: commit(draft, report) for draft in with_named_classes(drafts, report)}
    for folder, manifest in manifests.items():
        checks.of_pack(folder, manifest, options, report)
    report.decide()
    return manifests
