// Picks a view's points from the summaries that payload.py made, and says what they are.

async function unpack({ width, bytes }) {
  const text = atob(bytes);
  const deflated = new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
  const stream = new Blob([deflated]).stream().pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const count = planes.length / width;
  const { buffer } = planes.map((_, i) => planes[(i % width) * count + Math.floor(i / width)]);
  return width === 4 ? new Float32Array(buffer) : new Float64Array(buffer);
}

function arraysOf(metric) {
  const entries = () => Object.entries(metric.packed).map(async ([key, packed]) => [key, await unpack(packed)]);
  metric.arrays ??= Promise.all(entries()).then(Object.fromEntries);
  return metric.arrays;
}

// Arrays are flat, in C order.
const offsetOf = (names, cell) =>
  names.reduce((offset, name) => offset * axes.get(name).labels.length + cell.get(name), 0);

const positionOf = (axis, cell) => (axis.over ? axis.positions[offsetOf(axis.over, cell)] : cell.get(axis.name));
const labelOf = (axis, cell) => axis.labels[positionOf(axis, cell)] ?? "";

function pointAt(view, arrays, cell) {
  const offset = offsetOf(view.metric.axes, cell);
  const count = arrays.count[offset];
  return {
    cell,
    count,
    step: positionOf(view.x, cell),
    mean: arrays.mean[offset],
    error: arrays.sd[offset] * view.error.factors[count],
    partial: count > 0 && count < view.metric.seeds,
    gap: arrays.gap[offset],
    reason: data.reasons[arrays.gap[offset]] ?? "",
  };
}

// A series for each value of the colour axis, each with its points in the order of x.
function seriesOf(view, arrays) {
  const running = view.boxes ? [view.along, "label"] : [view.along];
  return (view.lines?.labels ?? [""]).map((name, position) => {
    let cells = [view.lines ? new Map(view.at).set(view.lines.name, position) : view.at];
    for (const axis of running) {
      cells = cells.flatMap((cell) => axes.get(axis).labels.map((_, step) => new Map(cell).set(axis, step)));
    }
    const points = cells.map((cell) => pointAt(view, arrays, cell)).filter(({ gap }) => gap !== data.offTheGrid);
    return { name, position, points: points.sort((a, b) => a.step - b.step) };
  });
}

function spellNumber(metric, value, digits) {
  if (!Number.isFinite(value)) return value > 0 ? "inf" : "-inf";
  const tiny = value > 0 && value < 5e-4;
  return metric.share && !tiny ? value.toFixed(3) : String(Number(value.toPrecision(digits)));
}

function spellPoint({ metric }, { mean, error, count, partial, reason }) {
  if (reason) return reason;
  const spread = Number.isFinite(error) ? ` ± ${spellNumber(metric, error, 2)}` : "";
  return spellNumber(metric, mean, 4) + spread + (partial ? ` (${count} of ${metric.seeds} seeds)` : "");
}

// The axes that have one value in this view, as pairs of name and label.
function fixedOf(view) {
  const held = [...view.at.keys()].filter((name) => view.at.get(name) !== EVERY_CLASS);
  const tied = view.tied.filter(({ over }) => over.every((name) => held.includes(name)));
  const pairs = [...held.map((name) => axes.get(name)), ...tied].map((axis) => [axis.name, labelOf(axis, view.at)]);
  const others = view.metric.fixed.filter(([name]) => !pairs.some(([held]) => held === name));
  return [...pairs, ...others].filter(([, label]) => label !== "");
}

const offScaleX = (view, point) => view.logX && view.x.numbers[point.step] <= 0;
const offScaleY = (view, point) => view.logY && Number.isFinite(point.mean) && point.mean <= 0;

function captionOf(view, series) {
  const { metric } = view;
  const points = series.flatMap(({ points }) => points);
  const howMany = (test) => points.filter(test).length;
  const reasons = [...new Set(points.map(({ reason }) => reason))].filter(Boolean);
  const missing = reasons.map((name) => `${howMany(({ reason }) => reason === name)} ${name}`).join(", ");
  const partial = howMany(({ partial }) => partial);
  const infinite = howMany(({ mean }) => Math.abs(mean) === Infinity);
  const offScale = howMany((point) => offScaleX(view, point) || offScaleY(view, point));
  const sentences = [
    fixedOf(view).map((pair) => pair.join("=")).join(", "),
    metric.seeds > 1 && `Mean${view.boxes ? "" : ` ± ${view.error.text}`} over ${metric.seeds} seeds`,
    view.boxes && "A point is a class",
    targetsOf(view, series).length && "The dashed level is the target",
    partial && `Means that lack some seeds${view.boxes ? "" : " (hollow markers)"}: ${partial}`,
    missing && `Missing values: ${missing}`,
    infinite && `Infinite values, not drawn: ${infinite}`,
    offScale && `Points at zero or below, which a logarithmic scale cannot show: ${offScale}`,
  ];
  return [...sentences.filter(Boolean).map((sentence) => `${sentence}.`), ...metric.remarks].join(" ");
}

// The sensitivities that the view's thresholds aim at.
function targetsOf(view, series) {
  if (!view.metric.aimsAtTpr) return [];
  const positions = series.flatMap(({ points }) => points.map(({ cell }) => cell.get("tpr")));
  return [...new Set(positions)].map((position) => axes.get("tpr").numbers[position]);
}
