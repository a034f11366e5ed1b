"""App settings, checked at start-up."""

from pydantic import HttpUrl
from pydantic_settings import BaseSettings


class Settings(BaseSettings):
    registration_api_url: HttpUrl
