"""The extractor app's triggers."""

import azure.functions as func

from bustriage import Context, PollAgain, Triage, configure_telemetry
from extractor.messages import AcceptedFile, Job
from extractor.settings import Settings
from extractor.workflow import JOBS_QUEUE, Extraction

configure_telemetry()
app = func.FunctionApp()
triage = Triage(app, connection="ServiceBus")
extraction = Extraction(Settings())


@triage.subscription("files", "extractor-accepted-file")
async def accept_file(file: AcceptedFile, ctx: Context) -> None:
    await extraction.queue_jobs(file, ctx)


@triage.queue(JOBS_QUEUE)
async def run_job(job: Job, ctx: Context) -> PollAgain | None:
    return await extraction.advance(job, ctx)
