import type { ServerResponse } from "node:http";
import type { Problem } from "../../../model/causes/index.ts";
import type { HealthCheck } from "../../../plan/services/planner.ts";
import { HttpListener } from "../../report/http-listener.ts";
import { type Answer, type ProxyState, proxyAnswer, serviceAnswer } from "./health-answers.ts";

const PROXY_HEALTH_PORT = 10256;

/** The ports that load balancers probe: the proxy's own, and each `healthCheckNodePort`. */
export class HealthPorts {
  private readonly proxy: HttpListener;
  private readonly listeners = new Map<number, HttpListener>();
  private checks = new Map<number, HealthCheck>();
  private active = false;

  constructor(private readonly state: () => ProxyState) {
    this.proxy = new HttpListener(PROXY_HEALTH_PORT, "load balancers' health checks", ({ url = "" }, response) =>
      send(response, proxyAnswer(url.replace(/\?.*/, ""), state(), new Date())),
    );
  }

  setActive(active: boolean): void {
    this.active = active;
    for (const listener of [this.proxy, ...this.listeners.values()]) listener.setActive(active);
  }

  setChecks(checks: Iterable<HealthCheck>): void {
    this.checks = new Map([...checks].map((check) => [check.port, check]));
    for (const [port, listener] of this.listeners) {
      if (this.checks.has(port)) continue;
      listener.setActive(false);
      this.listeners.delete(port);
    }
    for (const port of this.checks.keys()) if (!this.listeners.has(port)) this.open(port);
  }

  problems(): Problem[] {
    return [this.proxy, ...this.listeners.values()].flatMap((listener) => listener.problems());
  }

  private open(port: number): void {
    const listener = new HttpListener(port, "a Service's healthCheckNodePort", (_request, response) => {
      const check = this.checks.get(port);
      if (check) send(response, serviceAnswer(check, this.state()));
      else response.destroy();
    });
    this.listeners.set(port, listener);
    listener.setActive(this.active);
  }
}

function send(response: ServerResponse, { status, body, headers }: Answer): void {
  response.writeHead(status, { "Content-Type": "application/json", "X-Content-Type-Options": "nosniff", ...headers });
  response.end(JSON.stringify(body));
}
