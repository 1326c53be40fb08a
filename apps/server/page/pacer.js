const LEAST_BYTES = 128 << 10;
const AHEAD_MS = 2000;

/**
 * Keeps about two seconds of a file on its way. Buffers would take far more, and then frames, inputs
 * and the pings by which a proxy judges the link would all wait behind it.
 */
export class Pacer {
  /** How many bytes have arrived. */
  done = 0;

  #recent = [];
  #doneEarlier = 0;

  note(done) {
    const now = performance.now();
    this.done = done;
    this.#recent.push({ time: now, done });
    while (now - this.#recent[0].time > AHEAD_MS) this.#doneEarlier = this.#recent.shift().done;
  }

  /** How many more may be on their way. */
  get room() {
    return Math.max(LEAST_BYTES, this.done - this.#doneEarlier);
  }
}
