// Recording: the picture as a video, and the controls as a script for `quark generate`.

const VIDEO_TYPES = ["video/webm;codecs=vp8", "video/webm", "video/mp4"];
const BITS_PER_PIXEL = 0.4;

/** Every step's action since the world began, which is where a replay has to begin too. */
export class Script {
  #runs = [];

  /** `world` is the message that began it. */
  constructor(world) {
    this.world = world;
  }

  add(action) {
    const text = JSON.stringify(action);
    const last = this.#runs.at(-1);
    if (last?.text === text) last.repeat += 1;
    else this.#runs.push({ text, repeat: 1 });
  }

  get isEmpty() {
    return this.#runs.length === 0;
  }

  toBlob() {
    const lines = this.#runs.map(({ text, repeat }) =>
      repeat === 1 ? text : JSON.stringify({ ...JSON.parse(text), repeat }),
    );
    return new Blob([`[\n  ${lines.join(",\n  ")}\n]\n`], { type: "application/json" });
  }

  /** `offer` is the server's "ready" message. */
  replayCommand(scriptName, offer) {
    const { origin, seed, file } = this.world;
    const words = ["quark generate"];
    if (!offer.demo) words.push("--model MODEL");
    if (file) words.push(origin === "state" ? "--load-state" : "--image", shellWord(file.name));
    else if (offer.own_picture) words.push("--image PICTURE");
    if (origin !== "state" && seed !== "0") words.push("--seed", seed);
    if (offer.quant !== "bf16") words.push("--quant", offer.quant);
    if (offer.schedule !== "throughput") words.push("--schedule", offer.schedule);
    return [...words, "--controls", scriptName, "-o replay.mp4"].join(" ");
  }
}

function shellWord(name) {
  const path = name.startsWith("-") ? `./${name}` : name;
  return /^[\w./-]+$/.test(path) ? path : `'${path.replaceAll("'", "'\\''")}'`;
}

export class Video {
  #recorder;
  #pieces = [];

  constructor(canvas, fps) {
    this.#recorder = new MediaRecorder(canvas.captureStream(), {
      mimeType: VIDEO_TYPES.find((type) => MediaRecorder.isTypeSupported(type)),
      videoBitsPerSecond: canvas.width * canvas.height * fps * BITS_PER_PIXEL,
    });
    this.extension = this.#recorder.mimeType.includes("mp4") ? "mp4" : "webm";
    this.#recorder.ondataavailable = ({ data }) => this.#pieces.push(data);
    this.#recorder.start(1000);
  }

  setRunning(isRunning) {
    if (this.#recorder.state !== "inactive") this.#recorder[isRunning ? "resume" : "pause"]();
  }

  /** Resolves to the file. */
  async stop() {
    if (this.#recorder.state !== "inactive") {
      await new Promise((resolve) => {
        this.#recorder.onstop = resolve;
        this.#recorder.stop();
      });
    }
    for (const track of this.#recorder.stream.getTracks()) track.stop();
    return new Blob(this.#pieces, { type: `video/${this.extension}` });
  }
}
