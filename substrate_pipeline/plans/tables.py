"""The models of the plan lane's five tables."""

import pandera.polars as pa
import polars as pl

from substrate_pipeline.base.tables import Table, holds
from substrate_pipeline.plans.model import BAND_FLOORS, FATES, KINDS, STATUSES

_NOT_EMPTY = {"min_value": 1}


class _VersionTable(Table):
    """The columns that place a row in one version of one plan."""

    plan: str = pa.Field(str_length=_NOT_EMPTY, description="The name of the plan's folder.")
    version: str = pa.Field(str_length=_NOT_EMPTY, description="The name of the version's folder.")


class PlanFiles(_VersionTable):
    """One row per version of a plan and file of that version."""

    name: str = pa.Field(str_length=_NOT_EMPTY, description="The file's name within its folder.")
    file: str = pa.Field(str_length=_NOT_EMPTY, description="The path that the file was read from.")
    digest: str = pa.Field(
        str_matches=r"^[0-9a-f]{64}$",
        description="The SHA-256 of the text, ignoring a byte order mark and the kind of line "
        "ending, or of a table's bytes. If no text could be read, it is the SHA-256 of `problem`.",
    )
    content: str = pa.Field(
        nullable=True,
        description="The file's text, if the file can be used. Of a table it has only counts and "
        "hashes, as JSON.",
    )
    problem: str = pa.Field(nullable=True, description="Why the file cannot be used.")
    problem_line: int = pa.Field(
        nullable=True, ge=1, description="The line at which the problem was found, if it has one."
    )

    class Config:
        unique = ("plan", "version", "name")

    @pa.dataframe_check
    @classmethod
    def the_path_ends_with_the_name(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return holds(data, pl.col("file").str.ends_with(pl.col("name")))

    @pa.dataframe_check
    @classmethod
    def has_content_or_a_problem(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return holds(data, pl.col("content").is_null() != pl.col("problem").is_null())


class SignalLedgers(_VersionTable):
    """One row per plan, version and signal. A signal is an entry's id or its output name."""

    name: str = pa.Field(str_length=_NOT_EMPTY, description="The signal's name.")
    kind: str = pa.Field(
        isin=KINDS,
        description="Whether the name is an entry's `id` or its `output_name`. A name that is "
        "both counts as an `id`.",
    )
    section: str = pa.Field(
        str_length=_NOT_EMPTY, description="The section of the plan that holds the entry."
    )
    output_name: str = pa.Field(
        nullable=True,
        description="The name by which formulas and code refer to the entry's result.",
    )
    label: str = pa.Field(nullable=True, description="The entry's label or question.")
    notes: str = pa.Field(nullable=True, description="The entry's comment and reasons.")
    source_text: str = pa.Field(
        nullable=True, description="The entry's quote from the plan's source text."
    )
    value: float = pa.Field(nullable=True, description="The stated value, if it is a number.")
    value_text: str = pa.Field(nullable=True, description="The stated value, if it is no number.")
    unit: str = pa.Field(
        nullable=True, description="The unit of the value or result, as the plan spells it."
    )
    formula_hint: str = pa.Field(nullable=True, description="The entry's formula.")
    depends_on: list[str] = pa.Field(description="The inputs that the entry declares.")
    source_claim_ids: list[str] = pa.Field(
        description="The ids of the source claims that the entry says it carries."
    )

    class Config:
        unique = ("plan", "version", "name")

    @pa.dataframe_check
    @classmethod
    def an_output_is_its_entrys_output(cls, data: pa.PolarsData) -> pl.LazyFrame:
        is_output = pl.col("name").eq_missing(pl.col("output_name"))
        return holds(data, (pl.col("kind") == "id") | is_output)

    @pa.dataframe_check
    @classmethod
    def a_value_is_a_finite_number_or_text(cls, data: pa.PolarsData) -> pl.LazyFrame:
        is_number = pl.col("value").is_finite() & pl.col("value_text").is_null()
        return holds(data, pl.col("value").is_null() | is_number)


class PlanGates(_VersionTable):
    """One row per plan, version and gate. A gate is a test in that version's own simulation."""

    name: str = pa.Field(description="The output that the gate tests.")
    operator: str = pa.Field(
        nullable=True, description="How the output is compared with the threshold, such as `>=`."
    )
    threshold: float = pa.Field(
        nullable=True, description="The number that the output is compared with."
    )
    pass_rate: float = pa.Field(
        nullable=True,
        ge=0,
        le=1,
        description="The share of simulated runs that passed. It is null if no run was valid.",
    )
    band: str = pa.Field(
        nullable=True, isin=list(BAND_FLOORS), description="The risk band of the pass rate."
    )
    varies: bool = pa.Field(nullable=True, description="Whether the output differs between runs.")
    valid_runs: int = pa.Field(
        nullable=True, ge=0, description="The runs that gave an output, which the pass rate is of."
    )
    runs: int = pa.Field(nullable=True, ge=0, description="All the runs of the simulation.")

    class Config:
        unique = ("plan", "version", "name")

    @pa.dataframe_check
    @classmethod
    def the_band_follows_from_the_pass_rate(cls, data: pa.PolarsData) -> pl.LazyFrame:
        reached = [
            pl.when(pl.col("pass_rate") >= floor).then(pl.lit(band))
            for band, floor in reversed(BAND_FLOORS.items())
        ]
        return holds(data, pl.col("band").eq_missing(pl.coalesce(reached)))


class SourceClaims(_VersionTable):
    """One row per plan, version and claim. A claim is a threshold that the source text states."""

    id: str = pa.Field(
        str_matches=r"^claim_[0-9a-f]{12}$",
        description="`claim_` and the first 12 hex digits of a SHA-1 of `section` and `text`.",
    )
    section: str = pa.Field(description="The top-level heading above the claim.")
    text: str = pa.Field(
        str_length=_NOT_EMPTY, description="The sentence or clause that states it most firmly."
    )
    line: int = pa.Field(ge=1, description="The line of the source text that holds `text`.")
    lines: list[int] = pa.Field(description="Every line that states the claim.")
    amount: float = pa.Field(
        ge=0, description="The claim's number in a base unit, such as seconds or a fraction."
    )
    measure: str = pa.Field(
        description="What the number measures, such as `time`, `date`, `share`, `count` or `usd`."
    )
    carried_by: list[str] = pa.Field(description="The signals that state or cite the claim.")
    excused: bool = pa.Field(
        description="Whether no signal carries the claim and the plan validly explains why."
    )

    class Config:
        unique = ("plan", "version", "id")

    @pa.dataframe_check
    @classmethod
    def its_line_is_among_its_lines(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return holds(data, pl.col("lines").list.contains(pl.col("line")))

    @pa.dataframe_check
    @classmethod
    def a_carried_claim_needs_no_excuse(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return holds(data, ~pl.col("excused") | (pl.col("carried_by").list.len() == 0))


class PreservationAudits(Table):
    """One row per prior signal, for each consecutive pair of a plan's readable versions."""

    plan: str = pa.Field(str_length=_NOT_EMPTY, description="The name of the plan's folder.")
    prior_version: str = pa.Field(
        str_length=_NOT_EMPTY, description="The earlier version, which declared the signal."
    )
    current_version: str = pa.Field(
        str_length=_NOT_EMPTY, description="The later version, which is the one audited."
    )
    prior_name: str = pa.Field(
        str_length=_NOT_EMPTY, description="The signal's name in the prior version."
    )
    prior_kind: str = pa.Field(
        isin=KINDS, description="Whether that name was an entry's `id` or its `output_name`."
    )
    prior_section: str = pa.Field(
        str_length=_NOT_EMPTY, description="The section of the prior version that held the entry."
    )
    status: str = pa.Field(
        isin=STATUSES, description="What became of the signal, judged by its name alone."
    )
    candidates: list[str] = pa.Field(
        description="If the status is `likely_renamed`, the most similar current names, best first."
    )
    jaccard: float = pa.Field(
        nullable=True,
        gt=0,
        le=1,
        description="The Jaccard similarity of the words in the name and in its first candidate.",
    )
    fate: str = pa.Field(isin=FATES, description="What became of the signal, judged by meaning.")
    successors: list[str] = pa.Field(
        description="The current signals that continue it or are related to it, best first."
    )
    evidence: str = pa.Field(str_length=_NOT_EMPTY, description="The reasons for the fate.")
    calculations: list[str] = pa.Field(
        description="If the signal is lost or reworked, the quantities that were computed from it."
    )
    gates: list[str] = pa.Field(
        description="If the signal is lost or reworked, the gates that tested it or a quantity "
        "computed from it."
    )
    lost_at: str = pa.Field(
        nullable=True,
        isin=["in extraction", "before extraction"],
        description="For a lost signal, `in extraction` if the current source text still states "
        "it, and `before extraction` if it surely does not. Otherwise it is null.",
    )
    digest_line: int = pa.Field(
        nullable=True, ge=1, description="The line of the source text that states a lost signal."
    )

    class Config:
        unique = ("plan", "current_version", "prior_name")

    @pa.dataframe_check
    @classmethod
    def the_versions_differ(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return holds(data, pl.col("prior_version") != pl.col("current_version"))

    @pa.dataframe_check
    @classmethod
    def kept_means_still_declared(cls, data: pa.PolarsData) -> pl.LazyFrame:
        is_declared = pl.col("status").is_in(["preserved_by_id", "preserved_by_output_name"])
        return holds(data, (pl.col("fate") == "kept") == is_declared)

    @pa.dataframe_check
    @classmethod
    def only_a_likely_rename_has_candidates(cls, data: pa.PolarsData) -> pl.LazyFrame:
        is_likely = pl.col("status") == "likely_renamed"
        has_candidates = pl.col("candidates").list.len() > 0
        has_score = pl.col("jaccard").is_not_null()
        return holds(data, (has_candidates == is_likely) & (has_score == is_likely))

    @pa.dataframe_check
    @classmethod
    def the_successors_fit_the_fate(cls, data: pa.PolarsData) -> pl.LazyFrame:
        fate, has_none = pl.col("fate"), pl.col("successors").list.len() == 0
        return holds(data, (fate == "explained") | (has_none == (fate == "lost")))
