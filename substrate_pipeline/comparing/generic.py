"""The profile `generic`, which compares two JSON or YAML files of any layout."""

from collections import Counter
from functools import lru_cache

from substrate_pipeline.comparing.document import Document
from substrate_pipeline.comparing.files import Parser, VersionFiles
from substrate_pipeline.comparing.findings import DocumentPair, own_findings
from substrate_pipeline.comparing.layout import Layout
from substrate_pipeline.comparing.parsing import parse_document
from substrate_pipeline.comparing.profile import Compared, Comparer
from substrate_pipeline.comparing.rules import VALUE_UNSUPPORTED
from substrate_pipeline.comparing.support import SourceText, parse_source
from substrate_pipeline.findings.finding import Finding
from substrate_pipeline.findings.unreadable import unreadable
from substrate_pipeline.results.comparison import KINDS, Measure

# A file is parsed to see whether it is usable, and at once again to be compared.
_parse = lru_cache(maxsize=2)(parse_document)
_source_text = lru_cache(maxsize=2)(SourceText)


class Generic(Comparer):
    """One JSON or YAML file, perhaps with the text that it was made from."""

    name = "generic"

    def __init__(self, main_file: str, layout: Layout, source_file: str | None = None) -> None:
        self.main_file = self.data_file = main_file
        self.layout = layout
        parsers: dict[str, Parser] = {main_file: _parse}
        if (source := source_file or layout.source_of(main_file)) and source != main_file:
            self.source_file, parsers[source] = source, parse_source
        self.parsers = parsers

    def document(self, files: VersionFiles) -> Document:
        """Return what a version's main file holds. Raise `InputError` if it is unusable."""
        path = files.paths[self.main_file]
        return Document(_parse(files.text(self.main_file), path), path, self.layout)

    def check(self, files: VersionFiles, document: Document) -> list[Finding]:
        """Return what is wrong with one version, in itself and against its source."""
        unusable = [unreadable(error, name) for name, error in files.errors.items()]
        return [*unusable, *own_findings(document, self._source(files))]

    def compare(self, old: VersionFiles, new: VersionFiles) -> Compared:
        """Compare the two trees of values, and check the new one against its source."""
        return self.judge(DocumentPair(self.document(old), self.document(new)), old, new)

    def judge(self, pair: DocumentPair, old: VersionFiles, new: VersionFiles) -> Compared:
        """Return what `compare` does, for a caller that has paired the documents itself."""
        own = self.check(new, pair.new)
        kinds = Counter(difference.kind for difference in pair.differences)
        measures = {"filled_fields": Measure(before=pair.old.filled, after=pair.new.filled)}
        not_checked, source_changed = list(pair.not_checked()), None
        old_source, new_source = self._source(old), self._source(new)
        if old_source and new_source:
            source_changed = old_source.text != new_source.text
            measures["unsupported_values"] = Measure(
                before=len(list(old_source.unsupported(pair.old))),
                after=sum(finding.rule == VALUE_UNSUPPORTED.name for finding in own),
            )
        elif self.source_file and not new_source:
            not_checked.append("values against their source (no readable source text)")
        return Compared(
            self.name,
            [*pair.findings(), *own],
            not_checked,
            summary={kind: kinds[kind] for kind in KINDS},
            measures=measures,
            source_changed=source_changed,
            differences=pair.differences,
        )

    def _source(self, files: VersionFiles) -> SourceText | None:
        text = files.texts.get(self.source_file or "")
        return _source_text(text) if text else None
