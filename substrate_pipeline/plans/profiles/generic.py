"""The profile for JSON and YAML of any layout, in which each value is a signal."""

import json
from collections import Counter
from dataclasses import replace
from functools import lru_cache

from substrate_pipeline.comparing.causes import causes_of
from substrate_pipeline.comparing.document import Document
from substrate_pipeline.comparing.files import Parser, VersionFiles
from substrate_pipeline.comparing.findings import DocumentPair, own_findings, section_of
from substrate_pipeline.comparing.layout import Layout
from substrate_pipeline.comparing.parsing import parse_document
from substrate_pipeline.comparing.support import SourceText, parse_source
from substrate_pipeline.comparing.text.amounts import as_number
from substrate_pipeline.comparing.values import Number, leaves
from substrate_pipeline.findings.finding import Finding
from substrate_pipeline.findings.unreadable import unreadable
from substrate_pipeline.plans.model import Signal
from substrate_pipeline.plans.profile import Compared, Profile
from substrate_pipeline.results.comparison import KINDS, Measure

# A file is parsed to see whether it is usable, and at once again to be compared.
_parse = lru_cache(maxsize=2)(parse_document)
_source_text = lru_cache(maxsize=2)(SourceText)


class Generic(Profile):
    """One JSON or YAML file, perhaps with the text that it was made from."""

    name = "generic"

    def __init__(self, main_file: str, layout: Layout, source_file: str | None = None) -> None:
        self.main_file, self.layout = main_file, layout
        parsers: dict[str, Parser[object]] = {main_file: _parse}
        if (source := source_file or layout.source_of(main_file)) and source != main_file:
            self.source_file, parsers[source] = source, parse_source
        self.parsers = parsers

    def signals(self, files: VersionFiles) -> list[Signal]:
        """Return each value that is not empty, under its path."""
        document, signals = self._document(files), {}
        for at, value in leaves(document.value):
            number = as_number(value) if isinstance(value, Number) else None
            text = str(value) if isinstance(value, str) else json.dumps(value)
            name, text_if_any = document.name(at), text if number is None else None
            signals[name] = Signal(name, section_of(at), value=number, value_text=text_if_any)
        return [signals[name] for name in sorted(signals)]

    def compare(self, prior: VersionFiles | None, current: VersionFiles) -> Compared:
        """Compare the two trees of values, and check the current one against its source."""
        old = self._document(prior) if prior else None
        new, source = self._document(current), self._source(current)
        unsupported = list(source.unsupported(new)) if source else []
        findings = [unreadable(error, name) for name, error in current.errors.items()]
        findings += own_findings(new, unsupported)
        compared = Compared(findings, ["losses and changes (no prior version)"])
        if prior and old:
            pair = DocumentPair(old, new)
            kinds = Counter(difference.kind for difference in pair.differences)
            measures = {"filled_fields": Measure(before=old.filled, after=new.filled)}
            if old_source := source and self._source(prior):
                before = sum(1 for _ in old_source.unsupported(old))
                measures["unsupported_values"] = Measure(before=before, after=len(unsupported))
            compared = Compared(
                [*pair.findings(), *findings],
                list(pair.not_checked()),
                summary={kind: kinds[kind] for kind in KINDS},
                measures=measures,
                source_changed=old_source.text != source.text if source and old_source else None,
                differences=pair.differences,
                details=pair.details(),
            )
        if self.source_file and not source:
            compared.not_checked.append("values against their source (no readable source text)")
        return compared

    def with_causes(self, findings: list[Finding]) -> list[Finding]:
        """Give the findings about one field, or those that went one way, a cause."""
        causes = causes_of([("", finding) for finding in findings], named=False)
        return [replace(f, cause=cause) for f, cause in zip(findings, causes, strict=True)]

    def _document(self, files: VersionFiles) -> Document:
        parsed = files.parsed(self.main_file, _parse)
        return Document(parsed, files.path(self.main_file), self.layout)

    def _source(self, files: VersionFiles) -> SourceText | None:
        if self.source_file and files.is_readable(self.source_file):
            return _source_text(files.parsed(self.source_file, parse_source))
        return None
