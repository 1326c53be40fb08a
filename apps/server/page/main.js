// The page's states, and what each button does.

import { askForAccess, Connection } from "./connection.js";
import { Controls } from "./controls.js";
import { Figures } from "./figures.js";
import { captureMouse } from "./mouse.js";
import { download, element, nameForNow, Notice } from "./notices.js";
import { Script, Video } from "./recorder.js";
import { Screen } from "./screen.js";

const RETRY_MS = 2000;
const DEMO_NOTE =
  "This is the demo model: a small stand-in that knows only its own place, and returns there from any other picture.";

const $ = (id) => document.getElementById(id);
const body = document.body;

let connection = null;
let offer = null;
let script = null;
let video = null;
let latestStep = null;
let breakdown = null;
let lastRecording = null;

const figures = new Figures();
const controls = new Controls((input) => connection.send("input", input));
const screen = new Screen($("picture"), (step, now) =>
  figures.countFrame(now, step?.ms ?? null, step && controls.takeDelay(step.input, now)),
);

const isIn = (...states) => states.includes(body.dataset.state);

function enter(state) {
  body.dataset.state = state;
  const isPlaying = state === "playing";
  $("play").textContent = isPlaying ? "Pause" : "Play";
  controls.setActive(isPlaying);
  video?.setRunning(isPlaying);
  screen.notePause();
  figures.notePause();
  if (!isPlaying) document.exitPointerLock?.();
}

const handlers = {
  hello() {
    if (!isIn("full")) enter("loading");
  },
  loading({ task, done, total }) {
    enter("loading");
    $("task").textContent = task;
    Object.assign($("progress"), { max: total, value: done });
  },
  ready(message) {
    offer = message;
    screen.configure(offer);
    controls.configure(offer);
    $("device").textContent = offer.demo ? `demo world on ${offer.device}` : offer.device;
    if (offer.demo) $("invitation").textContent = "This small demo model knows only its own place.";
  },
  world(message) {
    breakdown?.remove();
    breakdown = null;
    stopRecording();
    script = new Script(message);
    if (!isIn("playing")) enter("paused");
    // A saved world holds no picture.
    if (message.origin !== "picture" && isIn("paused")) connection.send("step");
  },
  still({ data }) {
    screen.showStill(data);
  },
  step(message) {
    latestStep = message;
    for (const action of message.actions) script.add(action);
  },
  async frame(message) {
    const from = connection;
    await screen.add(message, latestStep);
    if (message.index === offer.frames_per_step - 1) from.send("ack", { step: message.step });
  },
  error({ code, message }) {
    if (code === "too_fast") new Notice(`Not so fast: ${message}.`).asError();
    if (code === "not_finite") breakdown ??= new Notice("This world has broken down. Reset it, or load a saved one.");
    if (code === "lost") {
      breakdown?.remove();
      breakdown = new Notice(sentence(message));
      if (isIn("loading", "full")) enter("paused");
      pause();
    }
  },
  closed(error) {
    stopRecording();
    if (error?.code !== "full") return disconnect(error?.message ?? "the connection was lost");
    enter("full");
    setTimeout(connect, RETRY_MS);
  },
};

function sentence(text) {
  return `${text.charAt(0).toUpperCase()}${text.slice(1).trim().replace(/\.$/, "")}.`;
}

function disconnect(cause) {
  $("cause").textContent = sentence(cause);
  enter("disconnected");
}

async function connect() {
  const token = sessionStorage.getItem("token");
  try {
    const reply = await askForAccess(/^[\w.~-]+$/.test(token ?? "") ? token : null);
    if (reply.status === 401) {
      if (token) $("token-hint").textContent = "That is not this server's token.";
      enter("locked");
      return $("token").focus();
    }
    if (!reply.ok) return disconnect(reply.status === 403 ? await reply.text() : "the server is not available");
    connection = new Connection(token, handlers);
  } catch {
    disconnect("the server cannot be reached");
  }
}

function connectAfresh(token) {
  if (token) sessionStorage.setItem("token", token);
  enter("connecting");
  connect();
}

async function play() {
  if (isIn("paused")) {
    connection.send("resume");
    enter("playing");
  }
  document.activeElement?.blur(); // Or else Space would press the last button again.
  try {
    controls.hasRawMotion = await captureMouse($("picture"));
  } catch {
    new Notice("Click the picture to steer with the mouse.").briefly();
  }
}

function pause() {
  if (!isIn("playing")) return;
  connection.send("pause");
  enter("paused");
}

/** `work` is given a function to report its progress to, and returns what to say at the end. */
async function transfer(title, work) {
  if ($("save").disabled) return new Notice("Another file is still on its way.").asError();
  const buttons = ["pick", "save", "load", "reset"].map($);
  const notice = new Notice(`${title}…`);
  for (const button of buttons) button.disabled = true;
  try {
    const parts = await work((share) => notice.say(`${title}… ${Math.round(100 * share)}%`));
    notice.say(...parts).briefly(2);
  } catch (error) {
    notice.say(`${title} failed: ${error.message}.`).asError();
  }
  for (const button of buttons) button.disabled = false;
}

function open(file, type) {
  if (!file || !isIn("paused", "playing")) return;
  transfer(`Opening ${file.name}`, async (onProgress) => {
    if (file.size === 0) throw new Error("it is empty");
    await connection.upload(type, file, onProgress);
    return [`Opened ${file.name}. ${type === "picture" && offer.demo ? DEMO_NOTE : ""}`];
  });
}

function save() {
  transfer("Saving", async (onProgress) => {
    const state = await connection.save(onProgress);
    return ["Saved ", download(state, `${nameForNow()}.safetensors`)];
  });
}

function showRecording() {
  body.classList.toggle("recording", video !== null);
  $("record").textContent = video ? "Stop recording" : "Record";
}

function startRecording() {
  try {
    if (!script) throw new Error("there is no world yet");
    video = new Video($("picture"), offer.fps);
  } catch (error) {
    return new Notice(`This browser cannot record: ${error.message}`).asError();
  }
  showRecording();
  play();
}

async function stopRecording() {
  if (!video) return;
  const [ending, played, name] = [video, script, nameForNow()];
  const command = played.replayCommand(`${name}.json`, offer);
  video = null;
  showRecording();
  const film = await ending.stop();
  if (played.isEmpty) return;
  const links = [download(film, `${name}.${ending.extension}`), " and ", download(played.toBlob(), `${name}.json`)];
  lastRecording?.remove();
  lastRecording = new Notice("Recorded ", ...links, ". To replay this world from its start:", element("code", command));
}

$("picture").onclick = () => {
  if (isIn("paused", "playing") && !document.pointerLockElement) play();
};
document.querySelector("main").onclick = ({ target }) => {
  if (isIn("paused") && !target.closest("label")) play();
};
$("play").onclick = () => (isIn("playing") ? pause() : play());
$("reset").onclick = () => connection.send("reset");
$("save").onclick = save;
$("record").onclick = () => (video ? stopRecording() : startRecording());
$("fullscreen").onclick = () =>
  document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen();
$("reconnect").onclick = () => connectAfresh();
$("speed").oninput = ({ target }) => (controls.speed = 2 ** target.value);
$("token-form").onsubmit = (event) => {
  event.preventDefault();
  connectAfresh($("token").value.trim());
};
for (const [button, input, type] of [["pick", "picture-file", "picture"], ["load", "state-file", "load"]]) {
  $(button).onclick = () => $(input).click();
  $(input).onchange = ({ target }) => {
    open(target.files[0], type);
    target.value = "";
  };
}

document.addEventListener("pointerlockchange", () => {
  body.classList.toggle("captured", document.pointerLockElement !== null);
  if (!document.pointerLockElement) pause();
});
document.addEventListener("visibilitychange", () => document.hidden && pause());
addEventListener("blur", pause);
addEventListener("keydown", ({ code }) => code === "Escape" && pause());
// Ctrl-W is both "crouch forwards" and "close the tab".
addEventListener("beforeunload", (event) => (isIn("playing") || video) && event.preventDefault());

addEventListener("dragover", (event) => {
  event.preventDefault();
  body.classList.toggle("dragging", isIn("paused", "playing"));
});
addEventListener("dragleave", ({ relatedTarget }) => relatedTarget || body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  event.preventDefault();
  body.classList.remove("dragging");
  const [file] = event.dataTransfer.files;
  open(file, file?.name.endsWith(".safetensors") ? "load" : "picture");
});

// The token leaves the address bar, where a screenshot or a copied link would give it away.
function takeTokenFromAddress() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) history.replaceState(null, "", location.pathname);
  return token;
}
addEventListener("hashchange", () => isIn("locked") && connectAfresh(takeTokenFromAddress()));
connectAfresh(takeTokenFromAddress());
