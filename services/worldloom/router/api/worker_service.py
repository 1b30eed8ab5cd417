"""worldloom.v1.WorkerService."""

from collections.abc import Awaitable, Callable, Mapping

from worldloom import v1
from worldloom.access.caller import Right
from worldloom.journal.types import Load
from worldloom.router import to_proto
from worldloom.router.api import from_proto
from worldloom.router.api.servicer import Call, Servicer, rpc
from worldloom.router.errors import Reason, RpcError
from worldloom.router.fleet import sizing
from worldloom.router.fleet.worker import WorkerHandle
from worldloom.world.runs import quoted

STAGES = {"encoder": v1.STAGE_ENCODER, "denoiser": v1.STAGE_DENOISER, "decoder": v1.STAGE_DECODER}


class WorkerService(Servicer, v1.WorkerServiceServicer):
    """The operator's calls: they list, drain and cordon workers, and stop admission."""

    @rpc
    async def ListWorkers(self, request: v1.ListWorkersRequest, call: Call) -> v1.ListWorkersResponse:
        self.allowed(call, Right.OPERATE)
        workers, token = from_proto.page(self.fleet.workers, request.page_size, request.page_token)
        loads = await self.journal.fleet.loads()
        return v1.ListWorkersResponse(workers=[self._worker(each, loads) for each in workers], next_page_token=token)

    @rpc
    async def DrainWorker(self, request: v1.DrainWorkerRequest, call: Call) -> v1.Worker:
        return await self._mark(call, request.name, self.journal.fleet.set_draining, True)

    @rpc
    async def UndrainWorker(self, request: v1.UndrainWorkerRequest, call: Call) -> v1.Worker:
        return await self._mark(call, request.name, self.journal.fleet.set_draining, False)

    @rpc
    async def CordonWorker(self, request: v1.CordonWorkerRequest, call: Call) -> v1.Worker:
        return await self._mark(call, request.name, self.journal.fleet.set_cordoned, True)

    @rpc
    async def UncordonWorker(self, request: v1.UncordonWorkerRequest, call: Call) -> v1.Worker:
        return await self._mark(call, request.name, self.journal.fleet.set_cordoned, False)

    @rpc
    async def GetAdmission(self, request: v1.GetAdmissionRequest, call: Call) -> v1.Admission:
        self.allowed(call, Right.OPERATE)
        return v1.Admission(stopped=not await self.journal.fleet.admitting())

    @rpc
    async def UpdateAdmission(self, request: v1.UpdateAdmissionRequest, call: Call) -> v1.Admission:
        self.allowed(call, Right.OPERATE)
        await self.journal.fleet.set_admitting(not request.admission.stopped)
        return request.admission

    async def _mark(self, call: Call, name: str, mark: Callable[[str, bool], Awaitable[None]], on: bool) -> v1.Worker:
        self.allowed(call, Right.OPERATE)
        worker = next((worker for worker in self.fleet.workers if name == f"workers/{worker.name}"), None)
        if worker is None:
            raise RpcError(Reason.WORKER_NOT_FOUND, f"there is no worker {quoted(name)}; ListWorkers gives their names")
        await mark(worker.name, on)
        loads = await self.journal.fleet.loads()
        self.fleet.note_loads(loads)
        return self._worker(worker, loads)

    def _worker(self, worker: WorkerHandle, loads: Mapping[str, Load]) -> v1.Worker:
        load, description = loads.get(worker.name, Load()), worker.description
        slots = self.fleet.slots_in(worker.pool, description)
        runtime = description.runtime if description else None
        return v1.Worker(
            name=f"workers/{worker.name}",
            stage=STAGES[worker.stage],
            healthy=worker.healthy,
            draining=load.draining or worker.leaving,
            cordoned=load.cordoned,
            pool=worker.pool.name,
            model=f"models/{description.model.name}" if description else "",
            sessions=map(to_proto.session_name, load.worlds),
            load=load.slots / slots if slots else 0,
            slot_count=0 if worker.stage == "encoder" else slots,
            cache_pages=description.cache_pages if description else 0,
            reserved_cache_pages=load.pages,
            state_count=worker.state_count,
            runtime=to_proto.runtime_message(worker.stage, runtime) if runtime else None,
            real_time_factor=sizing.default_time_share(description) if description else 0,
        )
