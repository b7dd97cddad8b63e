// Gradio runs this when the tab loads, and gives it `element`, `server`, `upload` and `props`.
const page = element.querySelector(".kb");
const stored = (key) => {
  try { return JSON.parse(localStorage.getItem(`${props.storage}:${key}`)); } catch { return null; }
};
const store = (key, value) => {
  try { localStorage.setItem(`${props.storage}:${key}`, JSON.stringify(value)); return true; } catch { return false; }
};
let place = { token: stored("token") }, digest = null, visited = [], isBusy = false;

function complain(message) {
  page.querySelector(".error")?.remove();
  page.prepend(Object.assign(document.createElement("p"), { className: "error", role: "alert", textContent: message }));
}

function save({ name, content }) {
  const href = URL.createObjectURL(new Blob([Uint8Array.from(atob(content), (each) => each.charCodeAt(0))]));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

async function send(request) {
  const { token } = place, reply = await server.act({ ...place, ...request });
  if (token !== place.token) return {};  // the sheet was closed meanwhile
  if (!reply?.html) throw new Error(reply?.error ?? "The server does not answer. Your choices are kept: reload the page.");
  if (reply.token !== place.token) [place, visited] = [{ token: reply.token }, []];
  if (request.action === "open" || stored("token") === token) store("token", reply.token);  // another tab may have a newer one
  if (reply.row !== place.row && place.row != null && request.action !== "back") visited.push(place.row);
  Object.assign(place, { row: reply.row, query: reply.query ?? place.query });
  digest = reply.digest;
  if (reply.file) save(reply.file);
  page.innerHTML = reply.html;
  if (["pick", "none", "clear"].includes(request.action) && reply.choices && !store(digest, reply.choices)) {
    complain("This browser cannot keep a copy of your choices. Download the sheet before you leave.");
  }
  if (request.action === "go") page.querySelector(".review").scrollIntoView({ block: "nearest" });
  return reply;
}

// A key that is pressed before the next row shows must not label that row unseen.
async function act(request) {
  if (isBusy) return;
  isBusy = true;
  page.ariaBusy = "true";
  try {
    let reply = await send(await request());
    while (reply.is_reading) {
      isBusy = false;  // the sheet may be closed meanwhile
      reply = await send({ action: "step", saved: stored(digest) });
    }
  } catch (error) {
    complain(error.message);
  } finally {
    isBusy = false;
    page.ariaBusy = "false";
  }
}

function requestOf({ action, row, state, page: number, ...rest }) {
  if (state !== undefined) place.state = state;
  if (number !== undefined) place.page = Number(number);
  if (action === "start") return { action, columns: Object.fromEntries([...page.querySelectorAll(":checked")].map((each) => [each.name, each.value])) };
  if (action !== "go" && action !== "back") return { action, ...rest };
  place.query = "";
  return { action, row: action === "go" ? Number(row) : (visited.pop() ?? place.row) };
}

page.addEventListener("click", (event) => {
  const button = event.target.closest("button[data-action]");
  if (button) act(() => requestOf({ ...button.dataset }));
});

page.addEventListener("change", ({ target }) => {
  if (target.type !== "file" || !target.files.length) return;
  act(async () => {
    if (target.files[0].size > props.max_bytes) throw new Error(`The file has over ${props.max_bytes / 2 ** 20} MB. Split it.`);
    return { action: "open", path: (await upload(target.files[0])).path };
  });
});

document.addEventListener("keydown", (event) => {
  if (!page.offsetParent || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const search = page.querySelector("input[type=search]");
  if (event.target === search && ["Enter", "Escape"].includes(event.key)) {
    event.preventDefault();
    act(() => (place.query = event.key === "Enter" ? search.value : "", { action: "search" }));
  } else if (search && !event.target.matches("input, textarea")) {
    const button = [...page.querySelectorAll("[data-key]")].find((each) => each.dataset.key === event.key);
    if (button || event.key === "/") event.preventDefault();
    if (event.key === "/") search.select();
    button?.click();
  }
}, true);

act(() => ({ action: "show" }));
