// Keeps the controls, the address, the chart and the table in step.

let shown; // the view that was last drawn, and its series

function offer(select, options, value) {
  select.replaceChildren();
  for (const [key, text] of options) select.add(new Option(text, key));
  select.value = value;
}

function valueControl(view, name) {
  const [label, caption, select] = ["label", "span", "select"].map((tag) => document.createElement(tag));
  const { labels } = axes.get(name);
  const everyClass = name === "label" && view.metric.perClass ? [[EVERY_CLASS, "(every class)"]] : [];
  offer(select, [...everyClass, ...labels.entries()], view.at.get(name));
  select.name = name;
  select.onchange = () => {
    const position = Number(select.value);
    choose(`at.${name}`, ...(position === EVERY_CLASS ? [] : [labels[position]]));
    draw();
  };
  caption.textContent = name;
  label.append(caption, select);
  return label;
}

function arrange() {
  const view = currentView();
  const options = (names) => names.map((name) => [name, name || "(nothing)"]);
  offer(element("metric"), options(data.metrics.map(({ name }) => name)), view.metric.name);
  offer(element("x"), options(view.xOptions), view.x.name);
  offer(element("lines"), options(view.linesOptions), view.lines?.name ?? "");
  offer(element("error"), data.errors.map(({ name, text }) => [name, text]), view.error.name);
  element("error").parentElement.hidden = view.metric.seeds < 2;
  const open = [...view.at.keys()].filter((name) => axes.get(name).labels.length > 1);
  element("values").replaceChildren(...open.map((name) => valueControl(view, name)));
  return draw();
}

async function draw() {
  const { metric } = currentView();
  const arrays = await arraysOf(metric);
  const view = currentView();
  if (view.metric !== metric) return; // the reader has moved on

  const series = seriesOf(view, arrays);
  const caption = captionOf(view, series);
  shown = { view, series };
  element("log-x").checked = view.logX;
  element("log-x").disabled = view.named;
  element("log-y").checked = view.logY;
  element("note").textContent = caption;
  drawTable(view, series);
  await drawChart(view, series, caption);
}

function rememberHidden() {
  const hidden = shown.series.filter((_, index) => element("chart").data[index].visible !== true);
  choose(`hide.${shown.view.lines?.name}`, ...hidden.map(({ name }) => name));
  draw();
}

function rememberZoom(changes) {
  const changed = (prefix) => Object.keys(changes).some((key) => key.startsWith(prefix));
  for (const [side, key] of Object.entries(shown.view.zoomKeys)) {
    if (changed(`${side}.range`)) choose(key, ...element("chart").layout[side].range);
    if (changes[`${side}.autorange`]) choose(key);
  }
  if (changes["xaxis.autorange"] || changes["yaxis.autorange"]) draw();
}

for (const id of ["metric", "x", "lines", "error"]) {
  element(id).onchange = () => {
    choose(id, element(id).value);
    arrange();
  };
}
for (const id of ["log-x", "log-y"]) {
  element(id).onchange = () => {
    choose(id, element(id).checked);
    draw();
  };
}
element("download").onclick = () => downloadCsv(shown.view, shown.series);
addEventListener("hashchange", arrange);

await arrange();
element("chart").on("plotly_restyle", rememberHidden);
element("chart").on("plotly_relayout", rememberZoom);
new ResizeObserver(([{ target }]) => {
  if (target.clientWidth !== target.layout.width) draw();
}).observe(element("chart"));
