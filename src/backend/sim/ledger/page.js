"use strict";
const byId = (id) => document.getElementById(id);
const ledger = JSON.parse(byId("ledger").textContent);

// A child that is a string becomes text, so no name is ever read as markup.
function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.filter(Boolean));
  return element;
}

const sum = (items, key) => items.reduce((total, item) => total + item[key], 0);
const whole = (n) => n.toLocaleString("en-US");
const counted = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
const isSimulated = (entry) => entry.outcome === "copies" || entry.outcome === "compute";
const boundBy = (outcome, entries) => sum(entries.filter((e) => e.outcome === outcome), "microseconds");

function scaled(value, units) {
  while (Math.abs(value) >= 999.5 && units.length > 1) [value, units] = [value / 1000, units.slice(1)];
  return `${Number(value.toPrecision(3))}\u00a0${units[0]}`;
}
const duration = (microseconds) => scaled(1000 * microseconds, ["ns", "\u00b5s", "ms", "s"]);
const size = (bytes) => scaled(bytes, ["B", "kB", "MB", "GB", "TB"]);

function percent(part, all) {
  if (!all) return "";
  const value = (100 * part) / all;
  return value > 0 && value < 0.1 ? "<0.1%" : `${value.toFixed(value < 9.95 ? 1 : 0)}%`;
}

// The groups, the one with the most of `weight` first.
function grouped(items, keyOf, weight) {
  const groups = new Map();
  for (const item of items) {
    const key = JSON.stringify(keyOf(item));
    groups.has(key) ? groups.get(key).push(item) : groups.set(key, [item]);
  }
  return [...groups.values()].sort((a, b) => sum(b, weight) - sum(a, weight));
}

const simulated = ledger.entries.filter(isSimulated);
const onCpu = ledger.entries.filter((entry) => entry.outcome === "cpu");
const findingsOf = (entries) => entries.flatMap((entry) => entry.findings.map((found) => ({ ...found, entry })));
const totalTime = sum(simulated, "microseconds");

function shapesOf({ details }) {
  if (!details) return "Other calls, too many kinds to list";
  const tensors = details.tensors ?? [];
  const dtype = tensors[0]?.type.split(" ")[0];
  const listed = (written) =>
    tensors.filter((t) => t.written === written).map((t) => t.type.replace(`${dtype} `, "").replaceAll(" ", "\u00a0"));
  const sides = [listed(false), listed(true)].filter((side) => side.length).map((side) => side.join(", "));
  return dtype ? `${dtype} ${sides.join(" \u2192 ")}${details.tensor_count > tensors.length ? ", \u2026" : ""}` : "";
}

function provenanceOf({ operator, details }) {
  const steps = details?.steps?.join(", ");
  const fused = steps && (operator === "Program" ? steps : `fused with ${steps}`);
  return [fused, details?.part_of && `from ${details.part_of}`].filter(Boolean).join("; ");
}

function tagsOf(entries) {
  const kinds = new Map(findingsOf(entries).map((found) => [found.kind, found.severity]));
  return [...kinds].map(([kind, severity]) => make(`span.tag.${severity}`, kind));
}

function row(title, entries) {
  const time = sum(entries, "microseconds"), saved = sum(entries, "saved_bytes");
  const cell = (label, text) => {
    const element = make("span", text);
    element.dataset.label = label;
    return element;
  };
  const piece = (outcome) => {
    const element = make(`i.${outcome}`);
    element.style.width = `${(100 * boundBy(outcome, entries)) / (totalTime || 1)}%`;
    return element;
  };
  const copying = boundBy("copies", entries) / time;
  return make("summary.row",
    make("span", ...title),
    cell("calls", whole(sum(entries, "calls"))),
    cell("modelled", duration(time)),
    make("span.share", make("span", percent(time, totalTime)), make("span.bar", piece("compute"), piece("copies"))),
    cell("bound by", !time ? "" : copying > 0.75 ? "copies" : copying < 0.25 ? "compute" : "both"),
    cell("roofline", percent(sum(entries, "least_microseconds"), time)),
    cell("fusion saved", saved ? size(saved) : ""));
}

// What is inside is made when it is first opened.
function folded(kind, summary, contents) {
  const element = make(`details.${kind}`, summary);
  element.addEventListener("toggle", () => element.append(...contents()), { once: true });
  return element;
}

function factsOf(entry) {
  const { details, calls } = entry;
  const list = (title, pairs) => !pairs.length ? [] :
    [make("h3", title), make("dl", ...pairs.map(([name, value]) => make("div", make("dt", name), make("dd", value))))];
  return make("div.facts",
    ...list(details ? "Each call" : "An average call", [
      ["Modelled time", duration(entry.microseconds / calls)],
      ["Least possible", duration(entry.least_microseconds / calls)],
      ["Copied in and out", size(entry.moved_bytes / calls)],
      ["Arithmetic", scaled(entry.flops / calls, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"])],
      ...(details ? [["Kernel", details.kernel], ["Device", details.device]] : []),
    ]),
    ...list("Tensors", (details?.tensors ?? []).map((tensor) => [tensor.name, tensor.type])),
    ...list("Plan", Object.entries(details?.plan ?? {}).map(([name, value]) => [name, whole(value)])),
    ...(entry.findings.length ? [make("h3", "Findings")] : []),
    ...entry.findings.map((found) => make(`div.note.${found.severity}`, found.message)));
}

function showHeadlines() {
  const headline = (label, figure, remark) => make("div.headline", make("span", label), figure, make("span", remark));
  const saved = sum(simulated, "saved_bytes"), moved = sum(simulated, "moved_bytes");
  const calls = sum(simulated, "calls"), others = sum(onCpu, "calls");
  const failed = sum(ledger.entries.filter((entry) => entry.outcome === "failed"), "calls");
  const warned = simulated.reduce((n, entry) => n + Math.max(0, ...entry.findings.map((found) => found.calls)), 0);
  const link = (id, text) => Object.assign(make("a", text), { href: `#${id}` });
  const found = [failed && `${counted(failed, "call")} failed`, warned && `${counted(warned, "call")} with warnings`];
  byId("headlines").append(
    headline("Modelled time", make("b", duration(totalTime)),
      totalTime ? `${percent(sum(simulated, "least_microseconds"), totalTime)} of the roofline; ` +
        `${percent(boundBy("copies", simulated), totalTime)} bound by copies` : "nothing was simulated"),
    headline("Simulated", make(others ? "b.warning" : "b", counted(calls, "call")),
      others ? link("on-cpu", `${whole(others)} more ran on the CPU`) : "none ran on the CPU"),
    headline("Fusion saved", make("b", size(saved)), `${size(moved)} was still copied`),
    headline("Findings", make(failed ? "b.error" : "b", failed || warned ? counted(findingGroups.length, "kind") : "None"),
      failed || warned ? link("findings", found.filter(Boolean).join("; ")) : "no errors and no warnings"));
}

function showOperators() {
  const callOf = (entry) => folded("call",
    row([shapesOf(entry), ...tagsOf([entry]), make("small", provenanceOf(entry))], [entry]), () => [factsOf(entry)]);
  for (const entries of grouped(simulated, (entry) => entry.operator, "microseconds")) {
    const name = entries[0].operator === "Program" ? "Fused pointwise programs" : entries[0].operator;
    entries.sort((a, b) => b.microseconds - a.microseconds);
    byId("operators").append(folded("operator", row([make("b", name), ...tagsOf(entries)], entries), () => entries.map(callOf)));
  }
  byId("operators").hidden = !simulated.length;
}

function examplesOf(entries) {
  const first = [shapesOf(entries[0]), provenanceOf(entries[0])].filter(Boolean).join("; ");
  return first && make("p", first + (entries.length > 1 ? `; and ${counted(entries.length - 1, "other kind")} of call` : ""));
}

function showOnCpu() {
  // Reasons that differ only in their numbers are one.
  const keyOf = (entry) => [entry.operator, entry.details?.reason.replace(/\d+/g, "")];
  for (const entries of grouped(onCpu, keyOf, "calls")) {
    byId("on-cpu").append(make("div.note",
      make("b", entries[0].operator), make("span.tag.warning", counted(sum(entries, "calls"), "call")),
      make("div", entries[0].details?.reason), examplesOf(entries)));
  }
  byId("on-cpu").hidden = !onCpu.length;
}

const findingGroups = grouped(findingsOf(ledger.entries), (found) => found.kind, "calls")
  .sort((a, b) => (b[0].severity === "error") - (a[0].severity === "error"));

const MEANINGS = new Map([
  ["idle_cores", "Some cores have much less work than the busiest."],
  ["no_overlap", "The arithmetic waits for copies that it could overlap."],
  ["small_copy", "Copies are too small to repay their start."],
  ["misaligned_copy", "Copies do not start on a block."],
  ["scattered_copy", "Copies gather short runs from a strided view."],
  ["repeated_copy", "The same elements are copied in more than once."],
]);

function showFindings() {
  const noteOn = (group) => {
    group.sort((a, b) => b.entry.microseconds - a.entry.microseconds);
    return make("div.note",
      make("b", group[0].entry.operator), make("span.tag", counted(sum(group, "calls"), "call")),
      make("div", group[0].message), examplesOf(group.map((found) => found.entry)));
  };
  for (const all of findingGroups) {
    const { kind, severity } = all[0];
    const share = percent(sum(all.map((found) => found.entry), "microseconds"), totalTime);
    const reach = `${severity === "error" ? "It stopped" : "It concerns"} ${counted(sum(all, "calls"), "call")}` +
      (severity === "error" ? "." : `, with ${share} of the modelled time.`);
    const element = make("details.kind",
      make("summary", make("div", make(`b.${severity}`, kind), make("p", `${MEANINGS.get(kind) ?? ""} ${reach}`))),
      ...grouped(all, (found) => found.entry.operator, "calls").map(noteOn));
    element.open = severity === "error" || all.length <= 3;
    byId("findings").append(element);
  }
  byId("findings").hidden = !findingGroups.length;
}

const devices = new Set(simulated.map((entry) => entry.details?.device).filter(Boolean));
document.title = `${ledger.program}: ${document.title}`;
byId("program").textContent = ledger.program;
byId("origin").textContent = [
  [...devices].map((name) => (name === "sim" ? "The default profile" : name)).join(" and "),
  new Date(1000 * ledger.written_at).toLocaleString("en-GB", { dateStyle: "long", timeStyle: "short" }),
].filter(Boolean).join(" \u00b7 ");
showHeadlines();
showOperators();
showOnCpu();
showFindings();
