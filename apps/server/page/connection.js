// Version 1 of the protocol, as docs/protocol.md has it.

import { Pacer } from "./pacer.js";

const BINARY_KINDS = [null, "frame", "still", "chunk"];
const HEADER_BYTES = 8;
const CHUNK_BYTES = 64 << 10;
const NO_WEBSOCKET =
  "the server answers, but its WebSocket did not open. A proxy in front of it must pass Upgrade and Connection on " +
  "(nginx: proxy_http_version 1.1; proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade)";

/** Returns the reply to a question that has the same checks as a WebSocket, which tells no reasons. */
export function askForAccess(token) {
  const headers = { "Quark-Origin": location.origin };
  if (token) headers.Authorization = `Bearer ${token}`;
  return fetch("v1/access", { headers });
}

export class Connection {
  #socket;
  #handlers;
  /** The upload or download under way. There is at most one. */
  #transfer = null;
  #lastError = null;
  /** The player's own, from which a reset starts too. */
  #picture = null;

  /** `handlers` has a method for each type of message, and `closed`. */
  constructor(token, handlers) {
    const address = new URL("v1/world", location.href);
    address.protocol = address.protocol.replace("http", "ws");
    this.#handlers = handlers;
    this.#socket = new WebSocket(address, token ? ["quark", `token.${token}`] : ["quark"]);
    this.#socket.binaryType = "arraybuffer";
    this.#socket.onmessage = ({ data }) => this.#receive(parse(data));
    let hasOpened = false;
    this.#socket.onopen = () => (hasOpened = true);
    this.#socket.onclose = ({ reason }) => {
      if (!hasOpened) return handlers.closed({ message: NO_WEBSOCKET });
      this.#transfer?.reject(new Error("the connection was lost"));
      handlers.closed(this.#lastError?.code === reason ? this.#lastError : null);
    };
  }

  send(type, fields = {}) {
    if (this.#socket.readyState !== WebSocket.OPEN) return;
    this.#socket.send(JSON.stringify({ type, ...fields }));
  }

  /** `type` is "picture" or "load". It resolves once the world has changed. */
  upload(type, file, onProgress) {
    this.send(type, { bytes: file.size, receipts: true });
    return this.#begin({ file, pacer: new Pacer(), onProgress });
  }

  /** Resolves to the world's state, as a Blob. */
  save(onProgress) {
    const pacer = new Pacer();
    this.send("save", { up_to: pacer.room });
    return this.#begin({ chunks: [], pacer, upTo: pacer.room, onProgress });
  }

  #begin(transfer) {
    return new Promise((resolve, reject) => {
      this.#transfer = { ...transfer, resolve, reject };
    }).finally(() => (this.#transfer = null));
  }

  #receive(message) {
    const transfer = this.#transfer;
    switch (message.type) {
      case "upload":
        return this.#sendFile(transfer);
      case "received":
        if (!transfer?.file) return;
        transfer.pacer.note(message.bytes);
        transfer.onProgress(message.bytes / transfer.file.size);
        return transfer.onReceipt?.();
      case "state":
        transfer.bytes = message.bytes;
        return;
      case "chunk":
        return this.#takeChunk(transfer, message.data);
      case "error":
        this.#lastError = message;
        if (transfer && ends(transfer, message.code)) transfer.reject(new Error(message.message));
        if (transfer && message.code === "too_fast") return;
        break;
      case "world":
        if (transfer?.isSent) {
          message.file = transfer.file;
          transfer.resolve();
        }
        if (message.origin === "picture") message.file = this.#picture = message.file ?? this.#picture;
        break;
    }
    this.#handlers[message.type]?.(message);
  }

  async #sendFile(transfer) {
    const { file, pacer } = transfer;
    try {
      for (let sent = 0; sent < file.size; sent += CHUNK_BYTES) {
        const chunk = await file.slice(sent, sent + CHUNK_BYTES).arrayBuffer();
        while (sent >= pacer.done + pacer.room) await new Promise((resume) => (transfer.onReceipt = resume));
        if (this.#transfer !== transfer) return;
        this.#socket.send(chunk);
      }
      transfer.isSent = true;
    } catch (error) {
      this.send("cancel");
      transfer.reject(error);
    }
  }

  #takeChunk(transfer, chunk) {
    const { chunks, pacer, bytes } = transfer;
    chunks.push(chunk);
    pacer.note(pacer.done + chunk.size);
    transfer.onProgress(pacer.done / bytes);
    if (pacer.done === bytes) return transfer.resolve(new Blob(chunks));
    if (transfer.upTo - pacer.done > pacer.room / 2) return;
    transfer.upTo = pacer.done + pacer.room;
    this.send("more", { up_to: transfer.upTo });
  }
}

function parse(data) {
  if (typeof data === "string") return JSON.parse(data);
  const header = new DataView(data);
  return {
    type: BINARY_KINDS[header.getUint8(0)],
    index: header.getUint8(1),
    step: header.getUint32(4, true),
    data: new Blob([new Uint8Array(data, HEADER_BYTES)]),
  };
}

/** A step's error may come during a transfer. Such a world cannot be saved, but can be replaced. */
function ends(transfer, code) {
  if (code !== "not_finite" && code !== "lost") return true;
  return transfer.file ? code === "lost" && transfer.isSent : transfer.bytes === undefined;
}
