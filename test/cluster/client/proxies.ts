/** Proxies that lead to loopback whatever name is asked for, so that only a client that uses them gets through. */
import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { type AddressInfo, connect, createServer, type Server, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import { onTestFinished } from "vitest";

function relay(client: Duplex, port: number): void {
  const server = connect(port, "127.0.0.1");
  client.on("error", () => server.destroy());
  server.on("error", () => client.destroy());
  client.pipe(server).pipe(client);
}

async function listen(server: Server): Promise<string> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** It wants a password. */
export async function httpProxy(): Promise<string> {
  const server = createHttpServer().on("connect", (request, client) => {
    if (request.headers["proxy-authorization"] !== `Basic ${btoa("me:p@ss")}`) {
      client.end("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
      return;
    }
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    relay(client, Number(request.url?.split(":").at(-1)));
  });
  return `http://me:p%40ss@${await listen(server)}`;
}

/** RFC 1928, with no authentication, as `ssh -D` offers it. */
export async function socksProxy(): Promise<string> {
  const serve = async (client: Socket): Promise<void> => {
    await once(client, "data");
    client.write(Buffer.from([5, 0]));
    const [request] = (await once(client, "data")) as [Buffer];
    client.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
    relay(client, request.readUInt16BE(request.length - 2));
  };
  return `socks5://${await listen(createServer(serve))}`;
}
