// What the reader has chosen. It lives in the address, so that a reload or a link shows the same view.
// A choice that does not suit the present view is kept, and comes back when it does.

const element = (id) => document.getElementById(id);
const data = JSON.parse(element("data").textContent);
const axes = new Map([...data.axes, ...data.tied].map((axis) => [axis.name, axis]));
const startAt = new Map(data.start.at);
const EVERY_CLASS = -1;

const choices = () => new URLSearchParams(location.hash.slice(1));

function choose(key, ...values) {
  const chosen = choices();
  chosen.delete(key);
  for (const value of values) chosen.append(key, value);
  history.replaceState(null, "", `#${chosen}`);
}

// The axis along which the points of a line lie: x itself, or one that a tied x follows from.
const runsAlong = (x, lines) => (x.over ? x.replaces.find((name) => name !== lines) : x.name);

function currentView() {
  const chosen = choices();
  const metric = data.metrics.find(({ name }) => name === chosen.get("metric")) ?? data.metrics[0];
  const tied = data.tied.filter(({ over }) => over.every((name) => metric.axes.includes(name)));
  const offered = (name) => axes.get(name).labels.length > 1 || [data.start.x, data.start.lines].includes(name);
  const firstOf = (options, ...wanted) => wanted.find((name) => options.includes(name)) ?? options[0];

  const varying = metric.axes.filter(offered);
  const tiedNames = tied.filter(({ replaces }) => replaces.length).map(({ name }) => name);
  const xOptions = [...(varying.length ? varying : metric.axes), ...tiedNames];
  const x = axes.get(firstOf(xOptions, chosen.get("x"), data.start.x));
  const linesOptions = ["", ...varying.filter((name) => name !== x.name && runsAlong(x, name))];
  const lines = axes.get(firstOf(linesOptions, chosen.get("lines") ?? data.start.lines));
  const along = runsAlong(x, lines?.name);

  const at = new Map();
  for (const name of metric.axes.filter((name) => name !== along && name !== lines?.name)) {
    const position = axes.get(name).labels.indexOf(chosen.get(`at.${name}`));
    const usual = name === "label" && metric.perClass ? EVERY_CLASS : (startAt.get(name) ?? 0);
    at.set(name, position < 0 ? usual : position);
  }
  const boxes = at.get("label") === EVERY_CLASS;
  const named = boxes || !x.numbers;
  const ticked = (key, usual) => (chosen.has(key) ? chosen.get(key) === "true" : usual);
  const logX = !named && ticked("log-x", x.log);
  const logY = ticked("log-y", metric.log);
  return {
    ...{ metric, tied, x, lines, along, at, boxes, named, logX, logY, xOptions, linesOptions },
    error: data.errors.find(({ name }) => name === chosen.get("error")) ?? data.errors[0],
    hidden: chosen.getAll(`hide.${lines?.name}`),
    // A range means something only on the scale where it was set.
    zoomKeys: {
      xaxis: `zoom.x.${x.name}.${named ? "names" : scaleType(logX)}`,
      yaxis: `zoom.y.${metric.name}.${scaleType(logY)}`,
    },
  };
}

const scaleType = (log) => (log ? "log" : "linear");

function zoomOf(view, side) {
  const range = choices().getAll(view.zoomKeys[side]).map(Number);
  return range.length === 2 && range.every(Number.isFinite) ? range : undefined;
}
