// The view's points as a Plotly chart. The plot keeps its height: the chart grows to hold long or many names.

const PLOT_HEIGHT = 380;
const LETTER = 7.2; // these are pixels, at the chart's font size
const TEXT_ROW = 17;
const NARROW = 600;
const MAX_SHARED_TIPS = 20;
const GREY = { color: "#444444", dash: "solid", symbol: "circle" };

// Plotly reads tags and entities in any text.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

const longestOf = (items) => items.reduce((most, { length }) => Math.max(most, length), 0);

function clipped(text, letters) {
  const half = Math.floor(letters / 2);
  return text.length <= letters ? text : `${text.slice(0, half)}…${text.slice(-half)}`;
}

// Breaks after a space where there is one, and drops no character.
const linesOf = (text, letters) =>
  text.match(new RegExp(`.{1,${letters}}$|.{1,${letters}} |.{1,${letters}}`, "gsu")) ?? [""];
const wrapped = (text, letters) => linesOf(text, letters).map(plain).join("<br>");

function styleOf(view, { position }) {
  if (view.lines) return view.lines.styles[position];
  return view.at.has("detector") ? axes.get("detector").styles[view.at.get("detector")] : GREY;
}

// The nearest point may lie under another, so one tip lists all that share an x, if they fit.
const sharesTips = (view) => !view.boxes && (view.lines?.labels.length ?? 1) <= MAX_SHARED_TIPS;

function traceOf(view, series, letters) {
  const { color, dash, symbol } = styleOf(view, series);
  const { points } = series;
  const placeOf = ({ step }) => `${view.x.name}=${view.x.labels[step]}`;
  const tip = (point) => {
    const className = view.boxes && labelOf(axes.get("label"), point.cell);
    const names = [!sharesTips(view) && placeOf(point), series.name, className].filter(Boolean);
    return wrapped([...names, spellPoint(view, point)].join(": "), letters);
  };
  const common = {
    name: wrapped(clipped(series.name, 2 * letters), letters),
    visible: view.hidden.includes(series.name) ? "legendonly" : true,
    x: points.map(({ step }) => (view.named ? step : view.x.numbers[step])),
    y: points.map(({ mean }) => (Number.isFinite(mean) ? mean : null)),
    text: points.map(tip),
    hovertemplate: "%{text}<extra></extra>",
  };
  if (view.boxes) {
    const look = { marker: { color, symbol, size: 4 }, line: { color, width: 1.5 } };
    return { ...common, ...look, type: "box", boxpoints: "all", hoveron: "points", pointpos: 0, jitter: 0.6 };
  }
  const errors = points.map(({ error }) => (Number.isFinite(error) ? error : null));
  return {
    ...common,
    mode: view.x.ordered ? "lines+markers" : "markers",
    line: { color, dash },
    marker: { color, size: 8, symbol: points.map(({ partial }) => (partial ? `${symbol}-open` : symbol)) },
    error_y: { visible: errors.some((error) => error !== null), array: errors, color, thickness: 1, width: 0 },
  };
}

// Returns the horizontal axis's ticks, and the height that they take.
function ticksOf(view, width) {
  const { labels, numbers } = view.x;
  const longest = longestOf(labels);
  if (!view.named) {
    const places = numbers.map((number) => (view.logX ? Math.log(number) : number)).filter(Number.isFinite);
    const gaps = places.slice(1).map((place, i) => ((width - 200) * (place - places[i])) / (places.at(-1) - places[0]));
    const apart = labels.length <= 12 && gaps.every((gap) => gap > longest * LETTER);
    return { ticks: apart ? { tickvals: numbers, ticktext: labels } : {}, height: TEXT_ROW };
  }
  const room = (width - 80) / labels.length;
  const letters = Math.floor(room / LETTER) - 1;
  const upright = letters >= Math.min(longest, 14);
  const stride = upright ? 1 : Math.ceil(TEXT_ROW / room);
  const tickvals = [...labels.keys()].filter((step) => step % stride === 0);
  const spell = (label) => (upright ? wrapped(clipped(label, 4 * letters), letters) : plain(clipped(label, 26)));
  const ticktext = tickvals.map((step) => spell(labels[step]));
  const height = upright ? TEXT_ROW * Math.min(Math.ceil(longest / letters), 4) : LETTER * Math.min(longest, 26);
  const labelalias = Object.fromEntries(labels.map(plain).entries()); // for a tip at a place that has no tick
  return { ticks: { tickvals, ticktext, tickangle: upright ? 0 : -90, labelalias, hoverformat: "d" }, height };
}

// Returns the legend, and the height that it takes if it has to stand below the plot.
function legendOf(view, traces, width) {
  const title = { text: plain(view.lines?.name ?? "") };
  const names = traces.map(({ name }) => name.split("<br>"));
  const entryWidth = 50 + LETTER * longestOf(names.flat());
  const besidePlot = width >= NARROW && entryWidth < width / 3 && names.length <= 18;
  if (besidePlot || !view.lines) return { legend: { title }, height: 0 };
  const rows = Math.ceil(names.length / Math.max(1, Math.floor((width - 20) / entryWidth)));
  const height = 30 + rows * (3 + TEXT_ROW * longestOf(names));
  const place = { orientation: "h", xref: "container", yref: "container", x: 0, y: 0, yanchor: "bottom" };
  return { legend: { ...place, title: { ...title, side: "top" }, maxheight: 2 * height }, height };
}

// Plotly would start grouped points at zero, as it does bars, and would leave a target line out of sight.
function rangeOf(view, series, targets) {
  const shown = series.filter(({ name }) => !view.hidden.includes(name)).flatMap(({ points }) => points);
  const ends = shown.flatMap(({ mean, error }) => (view.boxes ? [mean] : [mean, mean - error, mean + error]));
  const heights = [...ends, ...targets].map((y) => (view.logY ? Math.log10(y) : y)).filter(Number.isFinite);
  if (!heights.length) return undefined;
  const low = heights.reduce((a, b) => Math.min(a, b));
  const high = heights.reduce((a, b) => Math.max(a, b));
  const margin = 0.06 * (high - low || Math.abs(high) || 1);
  return [low - margin, high + margin];
}

function drawChart(view, series, caption) {
  const width = element("chart").clientWidth;
  const letters = Math.max(20, Math.min(60, Math.floor((width - 80) / LETTER)));
  const traces = series.map((one) => traceOf(view, one, letters));
  const targets = targetsOf(view, series);
  const ticks = ticksOf(view, width);
  const legend = legendOf(view, traces, width);
  const captionLines = linesOf(caption, Math.max(20, Math.floor(width / 6.9)));
  const top = 42 + 16 * captionLines.length;

  const frame = { automargin: true, zeroline: false, showline: true, ticks: "outside", exponentformat: "power" };
  const scale = (side, log, usual) => {
    const range = zoomOf(view, side) ?? usual;
    return { ...frame, type: scaleType(log), range, autorange: !range };
  };
  const everyName = view.named ? [-0.5, view.x.labels.length - 0.5] : undefined;
  const layout = {
    width,
    height: top + PLOT_HEIGHT + 45 + ticks.height + legend.height,
    margin: { t: top, r: 10, l: 50, b: 40 },
    title: {
      text: captionLines.map(plain).join("<br>"),
      ...{ font: { size: 12, color: "#5a5a5a" }, x: 0, y: 1, yanchor: "top", pad: { t: 42, l: 2 } },
    },
    xaxis: {
      ...scale("xaxis", view.logX, everyName),
      ...ticks.ticks,
      title: { text: plain(view.x.name), standoff: 8 },
      showgrid: !view.named,
    },
    yaxis: {
      ...scale("yaxis", view.logY, rangeOf(view, series, targets)),
      title: { text: plain(view.metric.title) },
    },
    shapes: targets.map((y) => ({
      ...{ type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, layer: "below" },
      line: { color: "#767676", width: 1, dash: "dash" },
    })),
    legend: legend.legend,
    showlegend: Boolean(view.lines),
    hovermode: sharesTips(view) ? "x unified" : "closest",
    hoverlabel: { namelength: -1 },
    // Under a finger, a drag must scroll the page. The zoom button still turns zooming on.
    dragmode: width < NARROW || matchMedia("(pointer: coarse)").matches ? false : "zoom",
    boxmode: "group",
    scattermode: view.x.ordered ? "overlay" : "group",
    scattergap: 0.5,
    font: { family: "system-ui, sans-serif", size: 13 },
  };
  return Plotly.react("chart", traces, layout, {
    displaylogo: false,
    doubleClick: "autosize",
    modeBarButtons: [["toImage", "zoom2d", "pan2d", "autoScale2d"]],
    toImageButtonOptions: { filename: view.metric.name, scale: 2 },
  });
}
