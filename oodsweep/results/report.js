// Turns the controls into a slice for Plotly. Means, colours and scales come ready-made from report.py.

const element = (id) => document.getElementById(id);
const data = JSON.parse(element("data").textContent);
const axes = new Map(data.axes.map((axis) => [axis.name, axis]));
const EVERY_CLASS = -1;
const position = new Map(Object.entries(data.start.at));

// Plotly reads tags and entities in any text.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const currentMetric = () => data.metrics.find(({ name }) => name === element("metric").value);
const varies = (name) => axes.get(name).labels.length > 1;
const otherAxes = () => currentMetric().axes.filter((name) => ![element("x").value, element("lines").value].includes(name));
const isClasses = (name) => name === "label" && currentMetric().perClass;
const positionOn = (name) => position.get(name) ?? (isClasses(name) ? EVERY_CLASS : 0);

async function unpack({ width, bytes }) {
  const text = atob(bytes);
  const deflated = new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
  const stream = new Blob([deflated]).stream().pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const count = planes.length / width;
  const { buffer } = planes.map((_, i) => planes[(i % width) * count + Math.floor(i / width)]);
  return width === 4 ? new Float32Array(buffer) : new Float64Array(buffer);
}

function offer(select, options, wanted) {
  select.replaceChildren();
  for (const [value, text] of options) select.add(new Option(text, value));
  if (options.some(([value]) => value === wanted)) select.value = wanted;
}

function valueControl(name) {
  const [label, caption, select] = ["label", "span", "select"].map((tag) => document.createElement(tag));
  const options = [...axes.get(name).labels.entries()];
  offer(select, isClasses(name) ? [[EVERY_CLASS, "(every class)"], ...options] : options, positionOn(name));
  select.name = caption.textContent = name;
  select.onchange = () => {
    position.set(name, Number(select.value));
    draw();
  };
  label.append(caption, select);
  return label;
}

function arrange(x, lines) {
  const all = currentMetric().axes;
  const usable = all.filter((name) => varies(name) || name === x || name === lines);
  const options = (usable.length ? usable : all).map((name) => [name, name]);
  offer(element("x"), options, x);
  offer(element("lines"), [["", "(nothing)"], ...options.filter(([name]) => name !== element("x").value)], lines);
  element("values").replaceChildren(...otherAxes().filter(varies).map(valueControl));
  element("log-x").checked = axes.get(element("x").value).log;
  element("log-y").checked = currentMetric().log;
  draw();
}

// The points of one series: for each, where it lies along x and in the metric's flat arrays.
function points(metric, x, fixed) {
  let found = [{}];
  for (const name of metric.axes) {
    const { labels } = axes.get(name);
    const at = fixed.get(name) ?? positionOn(name);
    const steps = name === x.name || at === EVERY_CLASS ? [...labels.keys()] : [at];
    found = found.flatMap((point) =>
      steps.map((step) => ({
        offset: (point.offset ?? 0) * labels.length + step,
        step: name === x.name ? step : point.step,
        text: isClasses(name) ? plain(labels[step]) : (point.text ?? ""),
      })),
    );
  }
  return found;
}

function trace(found, [mean, sd, partial], x, [color, dash, symbol], boxes) {
  const common = {
    x: found.map(({ step }) => (x.numbers && !boxes ? x.numbers[step] : step)),
    y: found.map(({ offset }) => (Number.isFinite(mean[offset]) ? mean[offset] : null)),
    text: found.map(({ text }) => text),
  };
  if (boxes) {
    const look = { marker: { color, symbol, size: 4 }, line: { color, width: 1.5 } };
    return { ...common, ...look, type: "box", boxpoints: "all", pointpos: 0, jitter: 0.6 };
  }
  return {
    ...common,
    mode: x.numbers ? "lines+markers" : "markers",
    line: { color, dash },
    marker: { color, size: 8, symbol: found.map(({ offset }) => (partial?.[offset] ? `${symbol}-open` : symbol)) },
    error_y: { visible: Boolean(sd), array: found.map(({ offset }) => sd?.[offset] || 0), color, thickness: 1, width: 0 },
  };
}

function note(found, [mean, , partial], boxes) {
  const fixed = otherAxes().filter((name) => positionOn(name) !== EVERY_CLASS);
  const missing = found.filter(({ offset }) => !Number.isFinite(mean[offset])).length;
  const short = found.filter(({ offset }) => partial?.[offset]).length;
  return [
    fixed.map((name) => `${name}=${axes.get(name).labels[positionOn(name)]}`).join(", "),
    data.seeds > 1 && `Mean${boxes ? "" : " ± sd"} over ${data.seeds} seeds`,
    short && `Means that lack some seeds${boxes ? "" : " (hollow markers)"}: ${short}`,
    missing && `Points with no finite value: ${missing} of ${found.length}`,
  ].filter(Boolean).map((sentence) => `${sentence}.`).join(" ");
}

async function draw() {
  const metric = currentMetric();
  const arrays = await (metric.unpacked ??= Promise.all(metric.arrays.map(unpack)));
  if (metric !== currentMetric()) return;

  const x = axes.get(element("x").value);
  const lines = axes.get(element("lines").value);
  const boxes = otherAxes().some((name) => positionOn(name) === EVERY_CLASS);
  const series = (lines?.labels ?? [""]).map((_, step) => points(metric, x, new Map([[lines?.name, step]])));
  const detector = otherAxes().includes("detector") && axes.get("detector").styles[positionOn("detector")];
  const traces = series.map((found, step) => ({
    ...trace(found, arrays, x, lines?.styles[step] ?? (detector || ["#444444", "solid", "circle"]), boxes),
    name: plain(lines?.labels[step] ?? ""),
  }));

  const named = boxes || !x.numbers;
  element("log-x").disabled = named;
  const scale = (id) => (element(id).checked && !element(id).disabled ? "log" : "linear");
  const ticks = x.labels.length <= (named ? 100 : 12) && {
    tickvals: named ? [...x.labels.keys()] : x.numbers,
    ticktext: x.labels.map(plain),
  };
  const frame = { automargin: true, zeroline: false, showline: true, ticks: "outside", exponentformat: "power" };
  const layout = {
    xaxis: { ...frame, ...ticks, title: { text: plain(x.name) }, type: scale("log-x"), showgrid: !named },
    yaxis: { ...frame, title: { text: plain(metric.title) }, type: scale("log-y"), hoverformat: ".4~g" },
    legend: { title: { text: plain(lines?.name ?? "") } },
    showlegend: Boolean(lines),
    boxmode: "group",
    scattermode: named ? "group" : "overlay",
    scattergap: 0.5,
    font: { family: "system-ui, sans-serif", size: 13 },
    margin: { t: 30, r: 10 },
  };
  const modeBarButtons = [["toImage", "zoom2d", "pan2d", "resetScale2d"]];
  await Plotly.react("chart", traces, layout, { responsive: true, displaylogo: false, modeBarButtons });
  element("note").textContent = note(series.flat(), arrays, boxes);
}

offer(element("metric"), data.metrics.map(({ name }) => [name, name]));
for (const id of ["metric", "x", "lines"]) element(id).onchange = () => arrange(element("x").value, element("lines").value);
for (const id of ["log-x", "log-y"]) element(id).onchange = draw;
arrange(data.start.x, data.start.lines);
