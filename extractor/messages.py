"""The messages that this app reads and sends."""

from hashlib import sha256
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel


def _stays_in_place(path: str) -> str:
    if {".", ".."} & set(path.replace("\\", "/").split("/")):
        raise ValueError("dot segments are not allowed, because this goes into a URL")
    return path


Id = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_stays_in_place)]
ModelId = Annotated[str, Field(pattern=r"^[a-zA-Z0-9][a-zA-Z0-9._~-]{1,63}$")]


class Contract(BaseModel):
    """Written in camelCase. Read in any letter case, since .NET writes PascalCase."""

    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _any_case(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        aliases = {name.replace("_", ""): to_camel(name) for name in cls.model_fields}
        fields: dict[str, Any] = {}
        for key, value in given.items():
            alias = aliases.get(key.replace("_", "").lower())
            if alias and fields.setdefault(alias, value) != value:
                raise ValueError(f"{alias} is given twice, with different values")
        return fields


class AcceptedFile(Contract):
    application_id: Id
    file_id: Id
    # A place in the configured account. A message cannot name another, so credentials cannot follow it.
    container: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]{2,62}$")]
    blob_name: Annotated[str, Field(min_length=1, max_length=1024), AfterValidator(_stays_in_place)]


class Job(AcceptedFile):
    extractor_id: Id
    model_id: ModelId

    @property
    def job_id(self) -> str:
        """The same for one file and extractor, however often it is queued."""
        return sha256(repr((self.application_id, self.file_id, self.extractor_id)).encode()).hexdigest()[:16]
