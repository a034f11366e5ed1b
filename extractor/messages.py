"""The messages that this app reads."""

from pydantic import BaseModel, Field


class AcceptedFile(BaseModel):
    application_id: str = Field(alias="applicationId", min_length=1)
    file_id: str = Field(alias="fileId", min_length=1)
