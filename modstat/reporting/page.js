// The report's sections, which all follow `state`.

const state = { comparison: null, study: null, gene: -1, subset: null, delta: null };
let content, geneTable, setTable, clouds, trendCloud;

const columnOf = (table, name) => table.columns.find((column) => column.name === name);
const numbersOf = (table, name) => (name === "evidence" ? table.evidence : columnOf(table, name)?.cells);
const nameOf = (row) => (state.study.names ?? state.study.ids)[row];
const pause = () => new Promise((resolve) => setTimeout(resolve));

// ---- Genes ----

// For each gene: 1 if it is a hit and up, -1 if down, and else 0.
function callsOf(comparison, delta = null) {
  const effect = numbersOf(comparison, "effect");
  return Int8Array.from(numbersOf(comparison, "adj_p_value"), (adjusted, row) => {
    const isHit = delta === null ? adjusted <= content.fdr : comparison.slider.reach[row] > delta;
    return isHit ? (effect && effect[row] <= 0 ? -1 : 1) : 0;
  });
}

// Strongest first, with the untested last.
function orderOf(comparison) {
  const [adjusted, p, statistic] = ["adj_p_value", "p_value", "statistic"].map((name) => numbersOf(comparison, name));
  const size = comparison.slider ? statistic.map(Math.abs) : comparison.evidence;
  return upTo(p.length).sort((a, b) =>
    Number.isNaN(p[a]) - Number.isNaN(p[b]) || adjusted[a] - adjusted[b] || p[a] - p[b] || size[b] - size[a] || a - b);
}

function filters() {
  const { counts, onOff } = state.comparison;
  return [
    ["All rows", () => true],
    ["Hits", (row) => state.calls[row]],
    ...(counts.up === null ? [] : [["Up", (row) => state.calls[row] > 0], ["Down", (row) => state.calls[row] < 0]]),
    ...(counts.onOff ? [["On/off", (row) => onOff[row]]] : []),
  ];
}

function fillGeneTable() {
  const { comparison, study, subset } = state, passes = filters()[$("show").selectedIndex][1];
  const taken = new Set([study.idName, ...comparison.columns.map(({ name }) => name)]);
  const annotation = study.annotation.map((column) => (taken.has(column.name) ? { ...column, name: `gene_${column.name}` } : column));
  const leading = annotation.filter(({ name }) => name === study.nameColumn);
  const ids = { name: study.idName, cells: study.ids };
  // The search text is made on first use.
  const text = (row) => ((study.text ??= [])[row] ??= `\n${[ids, ...annotation].map(({ cells }) => cells[row]).join("\n")}\n`.toLowerCase());
  const toned = columnOf(comparison, "effect") ? "effect" : "statistic";
  $("subset").hidden = !subset;
  $("subset").textContent = subset?.name ?? "";
  geneTable.show({
    columns: [ids, ...leading, ...comparison.columns, ...annotation.filter((column) => !leading.includes(column))],
    order: comparison.order.filter((row) => passes(row) && (!subset || subset.rows.has(row))),
    tone: (row, { name }) => (name === toned ? ["down", "", "up"][state.calls[row] + 1] : ""),
    text, name: comparison.name, file: comparison.label,
  });
}

// On/off genes have neither effect nor p-value, so they stand in a strip beyond each end.
function withOnOff(scene, { onOff }, mean) {
  const [low, high] = scene.xRange, strip = 0.06 * (high - low), top = extent(scene.y)[1];
  const x = scene.x.slice(), y = scene.y.slice(), lines = [...scene.lines];
  for (const [side, edge] of [[-1, low], [1, high]]) {
    const rows = upTo(x.length).filter((row) => onOff[row] === side).sort((a, b) => mean[a] - mean[b]);
    rows.forEach((row, rank) => ([x[row], y[row]] = [edge + (side * strip) / 2, (top * (rank + 1)) / (rows.length + 1)]));
    lines.push({ x: [edge, edge], y: [0, top], line: { color: GREY, width: 1, dash: "dot" } });
  }
  return { ...scene, x, y, lines, xRange: [low - strip, high + strip] };
}

function layersOf(view) {
  const { comparison: { onOff, order }, calls } = state, { up, down } = content.colours;
  const isNarrowed = state.subset || geneTable.isSearching, rows = geneTable.rows;
  const radius = Math.min(3.2, Math.max(1.3, 8 / rows.length ** 0.17));
  const kinds = [[0, isNarrowed ? SOFT : GREY], [-1, down], [1, up]].map(([call, colour]) => {
    const own = rows.filter((row) => calls[row] === call && !onOff?.[row]);
    // A few hits among very many genes stay large enough to see.
    return { rows: own, colour, radius: call && own.length < 300 ? Math.max(radius, 2.4) : radius, alpha: own.length > 300 ? 0.55 : 0.9 };
  });
  const edges = (onOff && view.x[0] === "effect" ? [[-1, down], [1, up]] : []).map(([pointer, colour]) => (
    { rows: rows.filter((row) => onOff[row] === pointer), colour, pointer, radius: 3.5, alpha: 0.85 }));
  const faded = rows.length < order.length ? [{ rows: order, colour: "#e2e6ea", alpha: 1, radius: 1.4, isFaded: true }] : [];
  return [...faded, ...kinds, ...edges];
}

function guidesOf(view, x) {
  const ends = extent(x), line = { color: SOFT, width: 1, dash: "dash" }, { slider } = state.comparison;
  if (view.y[0] === "effect") return [{ x: ends, y: [0, 0], line }];
  if (view.x[0] !== "expected") return [];
  const delta = slider.deltas[state.delta ?? slider.start];
  return [0, delta, -delta].map((shift) => ({ x: ends, y: ends.map((end) => end + shift), line: shift ? line : { ...line, dash: "solid" } }));
}

function currentCounts() {
  const { comparison: { counts, slider }, delta } = state;
  if (delta === null) return counts;
  return { hits: slider.called[delta], up: slider.called[delta] - slider.down[delta], down: slider.down[delta] };
}

function drawClouds() {
  const { comparison } = state, { hits, up, down } = currentCounts(), colours = content.colours;
  const key = comparison.counts.up === null ? [[`${thousands(hits)} hits`, colours.up]]
    : [[`${thousands(down)} down`, colours.down], [`${thousands(up)} up`, colours.up]];
  // All panels take their place before any measures its width.
  $("linked").classList.toggle("four", comparison.views.length === 3 && Boolean(state.study.values));
  clouds.forEach(({ plot }, place) => (plot.closest("figure").hidden = !comparison.views[place]));
  comparison.views.forEach((view, place) => {
    const cloud = clouds[place], [x, y] = [view.x, view.y].map(([name]) => numbersOf(comparison, name));
    cloud.plot.closest("figure").querySelector("h3").textContent = view.title;
    setKey(cloud.plot.closest("figure").querySelector(".key"), key);
    const named = geneTable.rows.slice(0, place ? 0 : 10).filter((row) => state.calls[row] || geneTable.isSearching);
    let scene = {
      x, y, key: comparison, titles: [view.x[1], view.y[1]], layers: layersOf(view), lines: guidesOf(view, x),
      labels: named.map((row) => [row, nameOf(row)]),
    };
    if (view.x[0] === "effect") {
      const reach = Math.max(...extent(x).map(Math.abs));
      scene.xRange = padded([-reach, reach]);
      if (comparison.counts.onOff) scene = withOnOff(scene, comparison, numbersOf(comparison, "mean"));
    }
    cloud.marked = state.gene < 0 ? null : [state.gene, nameOf(state.gene)];
    cloud.show(scene);
  });
}

function describeGene(row) {
  const lines = ["effect", "p_value", "adj_p_value"].map((name) => columnOf(state.comparison, name))
    .filter((column) => column && !Number.isNaN(column.cells[row]))
    .map((column) => `${column.title}: ${format(column.cells[row])}`);
  const status = cellOf(columnOf(state.comparison, "status"), row);
  return [nameOf(row), ...lines, ...(status === "ok" ? [] : [status])].join("\n");
}

// A sheet column's colour for each sample, as Plotly's marker takes it, and its key.
function colouring(column) {
  const palette = content.colours.levels;
  if (!column) return { marker: { color: palette[0] }, key: [], label: () => "" };
  const shade = (share) => `hsl(${255 - 215 * share}, 70%, ${32 + 18 * share}%)`;
  if (column.numbers) {
    const [low, high] = extent(column.numbers);
    const color = Array.from(column.numbers, (value) => (Number.isNaN(value) ? GREY : shade((value - low) / (high - low))));
    const key = [0, 0.25, 0.5, 0.75, 1].map((share) => [format(low + share * (high - low)), shade(share)]);
    return { marker: { color }, key, label: (sample) => `${column.name}: ${format(column.numbers[sample])}` };
  }
  const { levels, codes } = column;
  const colours = levels.map((_, code) => (levels.length > palette.length ? `hsl(${(code * 137.5) % 360}, 60%, 45%)` : palette[code]));
  return {
    marker: { color: codes.map((code) => colours[code]) },
    key: levels.length > 30 ? [] : levels.map((level, code) => [level, colours[code]]),
    label: (sample) => `${column.name}: ${levels[codes[sample]]}`,
  };
}

// Each sample's x, side by side within its level and colour, and a bar at the mean of each.
function sideBySide(y, codes, inner) {
  const x = new Array(y.length), bars = { x: [], y: [] }, levels = [];
  y.forEach((_, sample) => (((levels[codes[sample]] ??= [])[inner[sample]] ??= []).push(sample)));
  levels.forEach((groups, level) => groups.filter(Boolean).forEach((samples, place, { length }) => {
    const width = 0.7 / length, centre = level - 0.35 + width * (place + 0.5);
    samples.forEach((sample, i) => (x[sample] = centre + 0.6 * width * ((i + 0.5) / samples.length - 0.5)));
    const seen = samples.map((sample) => y[sample]).filter(Number.isFinite);
    const mean = seen.reduce((sum, value) => sum + value, 0) / seen.length;
    bars.x.push(centre - 0.42 * width, centre + 0.42 * width, null);
    bars.y.push(mean, mean, null);
  }));
  return { x, bars };
}

function drawGene() {
  const { study: { values, samples, sheet, unit, ids }, gene } = state, plot = $("gene-plot");
  if (!values || gene < 0) return draw(plot, null);
  const name = nameOf(gene), row = values.row[gene];
  $("gene-name").textContent = name;
  $("gene-name").title = ids[gene];
  const y = samples.map((_, sample) => {
    const steps = row < 0 ? values.gap : values.steps[row * samples.length + sample];
    return steps === values.gap ? NaN : values.low[row] + steps * values.step[row];
  });
  const by = sheet[$("gene-by").selectedIndex] ?? { name: "", levels: ["All samples"], codes: samples.map(() => 0) };
  const tint = sheet[$("gene-colour").selectedIndex], { marker, label, key } = colouring(tint);
  const isSplit = tint?.levels?.length <= content.colours.levels.length;
  const { x, bars } = by.numbers ? { x: by.numbers, bars: {} } : sideBySide(y, by.codes, isSplit ? tint.codes : samples.map(() => 0));
  const gaps = y.filter(Number.isNaN).length, note = $("gene-note");
  setKey(note, tint === by ? [] : key);
  if (row < 0) note.append("The report has no room for this row's values.");
  else if (gaps) note.append(`Missing in ${gaps} of ${samples.length} samples.`);
  note.hidden = !note.hasChildNodes();
  draw(plot, {
    traces: [{ mode: "lines", hoverinfo: "skip", line: { color: INK, width: 1.5 }, ...bars }, {
      mode: "markers", x, y, hoverinfo: "text",
      text: samples.map((id, sample) => [id, label(sample), format(y[sample])].map(literal).join("<br>")),
      marker: { ...marker, size: samples.length > 200 ? 4 : 8, opacity: 0.85 },
    }],
    xaxis: by.numbers ? axis(by.name) : namedAxis(by.levels, 24, { range: [-0.6, by.levels.length - 0.4] }),
    yaxis: axis(unit), dragmode: false,
  });
}

function chooseGene(row) {
  state.gene = row;
  geneTable.reveal(row);
  state.comparison.views.forEach((_, place) => clouds[place].mark([row, nameOf(row)]));
  drawGene();
}

function showGenes() {
  fillGeneTable();
  drawClouds();
}

// After the rows change under a search or a subset, the first of them is the one to show.
function followRows() {
  if (geneTable.rows.length && (geneTable.isSearching || !geneTable.rows.includes(state.gene))) state.gene = geneTable.rows[0];
  geneTable.chosen = state.gene;
  geneTable.turnTo(0);
  drawClouds();
  drawGene();
}

function narrowTo(subset) {
  state.subset = subset;
  $("search").value = "";
  $("show").selectedIndex = 0;
  fillGeneTable();
  followRows();
  if (subset) $("genes").scrollIntoView();
}

function setDelta(delta) {
  const { comparison } = state, { slider } = comparison;
  Object.assign(state, { delta, calls: callsOf(comparison, delta) });
  $("slider").hidden = !slider;
  if (!slider) return;
  const step = delta ?? slider.start, fdr = delta === null ? content.fdr : slider.fdr[step];
  Object.assign($("delta"), { max: slider.deltas.length - 1, value: step });
  const rate = Number.isNaN(fdr) ? "" : `, at an FDR of ${format(+(100 * fdr).toPrecision(3))}%`;
  $("delta-text").textContent = `${format(slider.deltas[step])}: ${thousands(currentCounts().hits)} called${rate}`;
}

// ---- Gene sets and overlap ----

const currentSets = () => state.comparison.sets[$("set-test").selectedIndex];

function fillSetTable() {
  const sets = currentSets(), { comparison } = state;
  $("set-table").hidden = !sets;
  $("sets-note").textContent = "No gene sets were tested for this comparison.";
  if (!sets) return;
  const adjusted = numbersOf(sets, "adj_p_value"), direction = columnOf(sets, "direction");
  const hits = adjusted.filter((value) => value <= content.fdr).length;
  const among = sets.names.length < sets.tested ? `the ${thousands(sets.names.length)} strongest of ` : "";
  $("sets-note").textContent = `${sets.method}: ${thousands(hits)} ${hits === 1 ? "hit" : "hits"} among ${among}${thousands(sets.tested)} sets.`
    + (sets.starts ? " Click a set to see its genes in the plots and the table above." : "");
  setTable.show({
    columns: [{ name: "set", cells: sets.names }, ...sets.columns], order: upTo(sets.names.length),
    text: (row) => `\n${sets.names[row].toLowerCase()}\n`,
    tone: (row, column) => (column === direction && adjusted[row] <= content.fdr ? cellOf(column, row) : ""),
    name: comparison.name, file: `${comparison.label} sets`,
  });
}

function chooseSet(row) {
  const { names, starts, genes } = currentSets();
  setTable.reveal(row);
  if (starts) narrowTo({ name: names[row], rows: new Set(genes.subarray(starts[row], starts[row + 1])) });
}

function chooseOverlap(pattern) {
  const calls = content.comparisons.map((comparison) => callsOf(comparison));
  const rows = upTo(calls[0].length).filter((row) => calls.every((own, list) => Boolean(own[row]) === pattern[list]));
  const names = content.comparisons.filter((_, list) => pattern[list]).map(({ label }) => label);
  narrowTo({ name: `Hits of only ${shorten(names.join(" and "), 60)}`, rows: new Set(rows) });
}

function drawOverlap() {
  const plot = $("upset");
  if (!plot) return;
  const { lists, patterns, sizes, isLinked } = content.overlap, bars = upTo(sizes.length);
  const [barHeight, rowHeight] = [190, 24], height = barHeight + rowHeight * lists.length;
  const labels = content.comparisons.map(({ label }, list) => literal(`${shorten(label, innerWidth < 640 ? 16 : 40)} (${thousands(lists[list])})`));
  const width = 7 * Math.max(...labels.map(({ length }) => length)) + 46 * sizes.length + 40;
  Object.assign(plot.style, { height: `${height + 24}px`, minWidth: `${0.75 * width}px`, maxWidth: `${1.6 * width}px` });
  const dots = (isIn, style) => {
    const cells = bars.flatMap((bar) => [...upTo(lists.length).filter((list) => patterns[bar][list] === isIn).map((list) => [bar, list]), [null, null]]);
    return { x: cells.map(([x]) => x), y: cells.map(([, y]) => y), yaxis: "y2", hoverinfo: "skip", ...style };
  };
  const split = 1 - barHeight / height, isNew = !plot.on;
  draw(plot, {
    traces: [
      { type: "bar", x: bars, y: sizes, text: sizes.map(thousands), textposition: "outside", cliponaxis: false, hoverinfo: "none", width: 0.65, marker: { color: content.colours.down } },
      dots(false, { mode: "markers", marker: { size: 12, color: "#e2e6ea" } }),
      dots(true, { mode: "lines+markers", marker: { size: 12, color: INK }, line: { color: INK, width: 2 } }),
    ],
    xaxis: { visible: false, fixedrange: true, range: [-0.6, sizes.length - 0.4] },
    yaxis: axis("", { domain: [split + 0.02, 1], fixedrange: true, showline: false }),
    yaxis2: axis("", { domain: [0, split], range: [lists.length - 0.5, -0.5], tickvals: upTo(lists.length), ticktext: labels, automargin: true, fixedrange: true, showline: false }),
    margin: { ...MARGIN, t: 20, b: 4 }, hovermode: "x",
  });
  if (isNew && isLinked) plot.on("plotly_click", ({ points }) => chooseOverlap(patterns[points[0].x]));
}

// ---- Quality ----

function sampleFigures() {
  const { quality, samples, sheet, unit } = state.study;
  if (!quality) return {};
  const column = sheet[$("sample-colour").selectedIndex], { marker, key, label } = colouring(column);
  setKey($("sample-key"), key);
  const text = samples.map((id, sample) => `${literal(id)}<br>${literal(label(sample))}`), x = upTo(samples.length);
  const xaxis = () => namedAxis(samples, 40, { tickangle: -90, range: [-0.7, samples.length - 0.3] });
  const bars = (y, yaxis) => y && {
    traces: [{ type: "bar", x, y, marker, hovertext: text, hoverinfo: "text+y" }], xaxis: xaxis(), yaxis,
  };
  const [lowest, lower, median, upper, highest] = quality.boxes;
  const span = (base, top, width) => ({ type: "bar", x, base: [...base], y: top.map((end, i) => end - base[i]), width, marker, hovertext: text, hoverinfo: "text" });
  return {
    pca: quality.components && componentsFigure(quality, marker, text),
    correlations: correlationFigure(quality),
    boxes: {
      traces: [span(lowest, highest, 0.1), span(lower, upper, 0.75), {
        mode: "lines", hoverinfo: "skip", line: { color: "white", width: 2 },
        x: x.flatMap((i) => [i - 0.4, i + 0.4, null]), y: x.flatMap((i) => [median[i], median[i], null]),
      }],
      barmode: "overlay", xaxis: xaxis(), yaxis: axis(unit, { range: padded(extent([...lowest, ...highest])) }),
    },
    libraries: bars(quality.librarySizes, axis("Counts")),
    missing: bars(quality.missing, axis("Share of genes missing", { tickformat: ".1~%" })),
  };
}

function componentsFigure({ components: { scores, shares, note }, odd }, marker, text) {
  const first = $("components").selectedIndex, [x, y] = scores.slice(first), { samples } = state.study;
  if (!y) return null;
  $("pca-note").textContent = note;
  const title = (i) => `PC${i + 1} (${(100 * shares[i]).toFixed(1)}% of variance)`;
  return {
    traces: [{ mode: "markers", x, y, text, hoverinfo: "text", marker: { ...marker, size: x.length > 200 ? 5 : 10, opacity: 0.85 } }],
    xaxis: axis(title(first)), yaxis: axis(title(first + 1), { scaleanchor: "x" }),
    annotations: odd.slice(0, 10).map((sample) => ({
      x: x[sample], y: y[sample], text: literal(shorten(samples[sample], 20)), font: { color: INK },
      ax: x[sample] > 0 ? -28 : 28, ay: y[sample] > 0 ? 22 : -22, arrowhead: 0, arrowwidth: 1, standoff: 5,
    })),
  };
}

function correlationFigure({ correlated, correlations }) {
  const names = correlated.map((sample) => state.study.samples[sample]), safe = names.map(literal);
  // The diagonal would take up most of the scale.
  const z = correlations.map((row, i) => Array.from(row, (value, j) => (i === j ? NaN : value)));
  return {
    traces: [{
      type: "heatmap", z, colorscale: "Viridis", hoverinfo: "text", hoverongaps: false,
      text: z.map((row, i) => row.map((value, j) => `${safe[i]}<br>${safe[j]}<br>r = ${value.toFixed(3)}`)),
      colorbar: { thickness: 10, outlinewidth: 0, xpad: 2 },
    }],
    xaxis: namedAxis(names, 26, { tickangle: -90, showline: false, ticks: "" }),
    yaxis: namedAxis(names, 26, { autorange: "reversed", showline: false, ticks: "" }),
    margin: { ...MARGIN, l: 20, b: 20 },
  };
}

async function drawSamples() {
  const figures = sampleFigures();
  for (const id of ["pca", "correlations", "boxes", "libraries", "missing"]) {
    draw($(id), figures[id]);
    await pause();
  }
}

function drawFit() {
  const { histogram, counts, inflation } = state.comparison, trend = content.trends[state.comparison.trend];
  const width = 1 / histogram.length, level = counts.tested * width;
  draw($("histogram"), counts.tested && {
    traces: [
      { type: "bar", x: histogram.map((_, bin) => (bin + 0.5) * width), y: histogram, hoverinfo: "y", marker: { color: content.colours.down } },
      { mode: "lines", x: [0, 1], y: [level, level], hoverinfo: "skip", line: { color: INK, width: 1, dash: "dash" } },
    ],
    bargap: 0.06, xaxis: axis(`p-value (λ = ${inflation})`, { range: [0, 1], showgrid: false }), yaxis: axis("Count"),
  });
  if (!trend) return draw($("trend"), null);
  const { x, y, titles, curve } = trend, colour = content.colours.up;
  setKey($("trend-key"), curve ? [[titles[2], colour]] : []);
  trendCloud.show({
    x, y, titles, key: trend, layers: [{ rows: upTo(x.length), colour: SOFT, alpha: 0.35, radius: x.length > 500 ? 1.3 : 2.5 }],
    lines: curve ? [{ x: curve[0], y: curve[1], line: { color: colour, width: 2 } }] : [],
  });
}

// ---- The page ----

function enterStudy(study) {
  const id = state.study?.ids[state.gene];
  Object.assign(state, { study, subset: null, gene: study.ids.indexOf(id) });
  const names = (study.sheet ?? []).map(({ name }) => name), { quality } = study;
  for (const select of [$("gene-by"), $("gene-colour"), $("sample-colour")].filter(Boolean)) {
    setOptions(select, names);
    select.parentElement.hidden = !names.length;
  }
  $("gene-panel").hidden = !study.values;
  setOptions($("components"), (quality?.components?.scores.slice(1) ?? []).map((_, i) => `PC${i + 1}, PC${i + 2}`));
  if ($("verdict")) $("verdict").textContent = !quality ? "" : quality.findings.slice(0, 10).join(" ")
    || "No sample was found to be an outlier, or to sit with another group.";
}

async function chooseComparison(place) {
  const comparison = content.comparisons[place], study = content.studies[comparison.study];
  const isNewStudy = study !== state.study, shown = $("show").selectedOptions[0]?.text;
  const isNewFactor = isNewStudy || comparison.by !== state.comparison.by;
  state.comparison = comparison;
  comparison.order ??= orderOf(comparison);
  if (isNewStudy) enterStudy(study);
  if (isNewFactor) $("gene-by").selectedIndex = $("gene-colour").selectedIndex = comparison.by;
  if (!state.isGeneChosen || state.gene < 0) state.gene = comparison.order[0];
  geneTable.chosen = state.gene;
  $("comparison").selectedIndex = place;
  document.querySelectorAll(".card").forEach((card, i) => (card.ariaPressed = i === place));
  document.querySelectorAll(".current").forEach((holder) => (holder.textContent = comparison.label));
  $("test").textContent = comparison.label.includes(comparison.method) ? "" : comparison.method;
  $("on-off-hint").hidden = !comparison.counts.onOff;
  const labels = filters().map(([label]) => label);
  setOptions($("show"), labels, Math.max(labels.indexOf(shown), 0));
  setDelta(null);
  showGenes();
  drawGene();
  if (setTable) {
    setOptions($("set-test"), comparison.sets.map(({ method }) => method));
    $("set-test").hidden = comparison.sets.length < 2;
    fillSetTable();
  }
  await pause();
  if (isNewStudy) await drawSamples();
  drawFit();
}

// Runs `work` once the events that call for it have stopped for a moment.
function settled(work, delay) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(work, delay);
  };
}

async function start() {
  [content] = await Promise.all([loadContent(), loadPlotly()]);
  const choose = (row) => {
    state.isGeneChosen = true;
    chooseGene(row);
  };
  geneTable = new Table($("gene-table"), { choose, searched: settled(followRows, 120) });
  setTable = $("set-table") && new Table($("set-table"), { choose: chooseSet });
  clouds = upTo(3).map((place) => new Cloud($(`view-${place}`), { describe: describeGene, choose }));
  trendCloud = new Cloud($("trend"));

  $("comparison").onchange = ({ target }) => chooseComparison(target.selectedIndex);
  document.querySelectorAll(".card").forEach((card, place) => (card.onclick = () => chooseComparison(place)));
  $("show").onchange = () => {
    fillGeneTable();
    followRows();
  };
  $("subset").onclick = () => narrowTo(null);
  const redraw = settled(showGenes, 30);
  $("delta").oninput = ({ target }) => {
    setDelta(target.valueAsNumber);
    redraw();
  };
  $("gene-by").onchange = $("gene-colour").onchange = drawGene;
  $("components").onchange = drawSamples;
  $("sample-colour")?.addEventListener("change", drawSamples);
  $("set-test")?.addEventListener("change", fillSetTable);
  let width = innerWidth;
  addEventListener("resize", settled(() => {
    if (width === innerWidth) return;
    width = innerWidth;
    for (const again of [drawClouds, drawGene, drawOverlap, drawSamples, drawFit]) again();
  }, 150));

  await chooseComparison(0);
  drawOverlap();
  document.body.dataset.ready = "true";
}

start().catch((error) => {
  Object.assign($("failure"), { hidden: false, textContent: `The plots could not be drawn (${error.message}). They need a browser from 2023 or later.` });
  throw error;
});
