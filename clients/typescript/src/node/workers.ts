/** The operator's calls, as `client.workers`. With authentication on, they need an operator's key. */

import { type Worker, WorkerService } from "../gen/worldloom/v1/worker_service_pb.js";
import { resourceName } from "./arguments.js";
import type { Connection } from "./connection.js";

const rpc = WorkerService.method;

export class Workers {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  async list(): Promise<Worker[]> {
    const workers = [];
    for await (const worker of this.#connection.pages(rpc.listWorkers, {}, (page) => page.workers))
      workers.push(worker);
    return workers;
  }

  /** Move the worker's worlds elsewhere. It can be stopped once its `sessions` is empty. */
  async drain(name: string): Promise<Worker> {
    return this.#connection.call(rpc.drainWorker, { name: resourceName("workers", name) });
  }

  async undrain(name: string): Promise<Worker> {
    return this.#connection.call(rpc.undrainWorker, { name: resourceName("workers", name) });
  }

  /** Give the worker no new worlds. It keeps those that it has. */
  async cordon(name: string): Promise<Worker> {
    return this.#connection.call(rpc.cordonWorker, { name: resourceName("workers", name) });
  }

  async uncordon(name: string): Promise<Worker> {
    return this.#connection.call(rpc.uncordonWorker, { name: resourceName("workers", name) });
  }

  async admissionStopped(): Promise<boolean> {
    return (await this.#connection.call(rpc.getAdmission, {})).stopped;
  }

  /** Stop or resume the starting of worlds. Those that play or queue already go on. */
  async setAdmissionStopped(stopped: boolean): Promise<void> {
    await this.#connection.call(rpc.updateAdmission, { admission: { stopped } });
  }
}
