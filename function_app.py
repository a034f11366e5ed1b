"""The extractor app's triggers."""

import azure.functions as func

from bustriage import Context, Triage
from extractor.messages import AcceptedFile
from extractor.registration import Registration
from extractor.settings import Settings

app = func.FunctionApp()
triage = Triage(app, connection="ServiceBus")
registration = Registration(Settings())


@triage.subscription("files", "extractor-accepted-file")
async def accept_file(file: AcceptedFile, ctx: Context) -> None:
    ctx.annotate(applicationId=file.application_id, fileId=file.file_id)
    await registration.extractors_for(file.application_id)
