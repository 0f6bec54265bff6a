// Requests, and the side panel's lists. The user's text only ever becomes text nodes.

export const $ = (id) => document.getElementById(id);
export const SPECIAL = { background: "all that is no object", ignore: "left out of all numbers" };

const STOPPED = "colorseg does not answer. Your work so far is saved: start it again, and open its new address.";
const KEYS = new Map([["background", "0"], ["ignore", "I"], ["unsure", "U"]]);

// With a body it posts. Returns JSON, or a picture.
export async function request(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body && post).catch(() => null);
  if (!response || response.status === 403) throw new Error(STOPPED);
  if (response.headers.get("Content-Type").startsWith("image/")) return createImageBitmap(await response.blob());
  const answer = await response.json().catch(() => ({ error: `the server failed (${response.status})` }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

export const messageOf = (error) => (error instanceof TypeError ? STOPPED : error.message);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

// Shows the text, or hides the element if there is none.
export function say(id, text) {
  Object.assign($(id), { textContent: text ?? "", hidden: !text });
}

export const sentence = (text) => text[0].toUpperCase() + text.slice(1);
export const keyOf = (name, index) => KEYS.get(name) ?? "123456789ACDGJLP"[index];

export function showClasses(classes, chosen, result, { choose, rename, remove }) {
  const { shares, classes: found = [] } = result ?? {};
  const leavesOut = shares?.leftOut >= 0.0005;
  const percent = (share) => (share === undefined ? "" : `${shares.isEstimate ? "≈" : ""}${(100 * share).toFixed(1)}%`);
  const row = (label, colour, key, note, area, ofObjects) => {
    const swatch = element("span", { className: label === "ignore" ? "swatch hatched" : "swatch" });
    swatch.style[label === "ignore" ? "borderColor" : "background"] = colour;
    const name = element("td", {}, key && element("kbd", {}, key), swatch, label, element("p", { className: "note" }, ...note));
    const cells = [area, found.length > 1 ? ofObjects : undefined].map((share) => element("td", {}, percent(share)));
    return element("tr", {}, name, ...cells);
  };
  const link = (text, action) =>
    element("button", { onclick: (event) => (event.stopPropagation(), action()) }, text);

  const rows = classes.map(({ name, colour, marks }, index) => {
    const [place, isSpecial] = [found.indexOf(name), Object.hasOwn(SPECIAL, name)];
    let note = [isSpecial ? SPECIAL[name] : `${marks || "no"} mark${marks === 1 ? "" : "s"} `];
    if (!isSpecial && name === chosen) note = [link("rename", () => rename(name)), link("delete", () => remove(name))];
    if (name === "ignore" && leavesOut) note = [`${percent(shares.leftOut)} is left out`];
    const area = place >= 0 || name === "background" ? shares?.area[place + 1] : undefined;
    const node = row(name, colour, keyOf(name, index), note, area, shares?.ofObjects[place]);
    node.onclick = () => choose(name);
    node.ariaSelected = name === chosen;
    node.dataset.name = name;
    return node;
  });
  // With marks of the background alone, fit calls all the rest "object".
  if (found.length && !classes.some(({ name }) => name === found[0])) {
    rows.unshift(row(found[0], result.colours[0], "", ["all that is unlike the marks"], shares?.area[1]));
  }
  $("classes").tBodies[0].replaceChildren(...rows);
  $("of-image").textContent = !shares ? "" : leavesOut ? "of the rest" : "of image";
  $("of-objects").textContent = found.length > 1 ? "of objects" : "";
  $("estimate").hidden = !shares?.isEstimate;
}

export function showWarnings(result, locate) {
  const warnings = [
    ...(result?.refusal ? [{ text: `no model: ${result.refusal}` }] : []),
    ...(result?.warnings ?? []),
    ...(result?.shares?.warnings ?? []).map((text) => ({ text: `this image: ${text}` })),
  ];
  const button = (warning) => warning.bounds && element("button", { onclick: () => locate(warning) }, "Show");
  $("warnings").replaceChildren(...warnings.map((w) => element("li", {}, sentence(w.text), button(w))));
}

export function showImages(names, marked, current) {
  const [select, isMarked] = [$("images"), new Set(marked)];
  if (!select.length) for (const _ of names) select.add(new Option());
  names.forEach((name, index) => {
    const text = `${isMarked.has(index) ? "● " : ""}${name}`;
    if (select[index].textContent !== text) select[index].textContent = text;
  });
  select.selectedIndex = current;
  $("count").textContent = `${current + 1} of ${names.length}, ● ${marked.length} marked`;
  $("previous").disabled = current === 0;
  $("next").disabled = current === names.length - 1;
}
