// What the page is built from: its packed data, a plot, a cloud of points and a table.
// Users' text goes in through textContent or `literal`, and never as markup.

const INK = "#1d2733", SOFT = "#5b6876", GREY = "#aab3bd", GRID = "#edf0f3";
const $ = (id) => document.getElementById(id);
const upTo = (count) => Array.from({ length: count }, (_, i) => i);
const thousands = (count) => count.toLocaleString("en");
const shorten = (text, most) => (text.length > most ? `${text.slice(0, most / 2)}…${text.slice(1 - most / 2)}` : text);
// Plotly reads some HTML in its labels.
const literal = (text) => text.replace(/[&<>$%]/g, (sign) => `&#${sign.charCodeAt(0)};`);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function format(value) {
  if (Number.isNaN(value)) return "";
  if (Number.isInteger(value) && Math.abs(value) < 1e15) return String(value);
  const size = Math.abs(value);
  if (size < 1e-3 || size >= 1e6) return value.toExponential(1);
  return size >= 1000 ? value.toFixed(0) : value.toPrecision(3);
}

function setOptions(select, labels, chosen = 0) {
  select.replaceChildren(...labels.map((label, i) => new Option(label, i)));
  select.selectedIndex = chosen;
}

function setKey(holder, entries) {
  holder.replaceChildren(...entries.map(([label, colour]) => {
    const dot = element("i");
    dot.style.background = colour;
    return element("span", {}, dot, label);
  }));
}

function unpack(name) {
  const text = $(`packed-${name}`).textContent;
  let bytes = Uint8Array.fromBase64?.(text);
  if (!bytes) {
    const binary = atob(text);
    bytes = new Uint8Array(binary.length);
    for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  }
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

async function loadContent() {
  const [text, numbers] = await Promise.all([unpack("content").text(), unpack("numbers").arrayBuffer()]);
  const withArrays = (value) => {
    if (value?.$array) return new globalThis[value.$array](numbers, value.start, value.length);
    // Long lists of text hold no arrays.
    if (value && typeof value === "object" && typeof value.at?.(-1) !== "string") {
      for (const key of Object.keys(value)) value[key] = withArrays(value[key]);
    }
    return value;
  };
  return withArrays(JSON.parse(text));
}

async function loadPlotly() {
  document.head.append(element("script", { textContent: await unpack("plotly").text() }));
}

// ---- Plots ----

const MARGIN = { l: 52, r: 10, t: 12, b: 44 };

function axis(title, more = {}) {
  return {
    title: { text: literal(title), font: { size: 12 }, standoff: 6 },
    gridcolor: GRID, zeroline: false, linecolor: "#c9d1da", showline: true, ...more,
  };
}

// An axis of names at 0, 1, 2 and so on; of very many, every few.
function namedAxis(names, most, more = {}) {
  const shown = upTo(names.length).filter((i) => i % Math.ceil(names.length / most) === 0);
  return axis("", {
    tickvals: shown, ticktext: shown.map((i) => literal(shorten(names[i], 18))),
    tickfont: { size: shown.length > 14 ? 9 : 11 }, showgrid: false, automargin: true, ...more,
  });
}

// Draws `figure` in the element, or hides the element's panel if there is none.
function draw(plot, figure) {
  plot.closest("figure").hidden = !figure;
  if (!figure) return;
  const { traces, ...layout } = figure;
  Plotly.react(plot, traces, {
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: SOFT },
    width: plot.clientWidth, height: plot.clientHeight, margin: { ...MARGIN },
    showlegend: false, hovermode: "closest",
    hoverlabel: { bgcolor: INK, bordercolor: INK, font: { color: "white" } },
    ...layout,
  }, {
    modeBarButtons: [["toImage"]], displaylogo: false, showTips: false, doubleClick: "reset",
    toImageButtonOptions: { scale: 3, filename: plot.id },
  });
}

function extent(values) {
  let low = Infinity, high = -Infinity;
  for (const value of values) {
    if (!Number.isFinite(value)) continue;
    if (value < low) low = value;
    if (value > high) high = value;
  }
  return low > high ? [0, 1] : low === high ? [low - 1, high + 1] : [low, high];
}

const padded = ([low, high], share = 0.05) => [low - share * (high - low), high + share * (high - low)];

// A scatter of very many points. Plotly draws the axes and zooms; the points are painted into one
// image, since its SVG points are too slow at this number and its WebGL ones need a graphics card.
class Cloud {
  constructor(plot, { describe, choose } = {}) {
    this.plot = plot;
    if (!choose) return;
    plot.addEventListener("mousemove", (event) => {
      const row = event.buttons ? -1 : this.nearest(event), tip = $("tip");
      tip.hidden = row < 0;
      if (row < 0) return;
      tip.textContent = describe(row);
      tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 8)}px`;
      tip.style.top = `${event.clientY + 14}px`;
    });
    plot.addEventListener("mouseleave", () => ($("tip").hidden = true));
    plot.addEventListener("click", (event) => {
      const row = event.target.closest(".modebar") ? -1 : this.nearest(event);
      if (row >= 0) choose(row);
    });
  }

  // `layers` are {rows, colour, alpha, radius, pointer}, back to front; a pointer of ±1 gives
  // triangles. `labels` are [row, text]. The zoom stays while `key` does.
  show(scene) {
    const isZoomKept = this.scene && scene.key === this.scene.key;
    this.scene = scene;
    this.whole = [scene.xRange ?? padded(extent(scene.x)), scene.yRange ?? padded(extent(scene.y))];
    if (!isZoomKept) this.ranges = this.whole;
    this.plot.closest("figure").hidden = false;
    this.paint();
  }

  get size() {
    return [this.plot.clientWidth - MARGIN.l - MARGIN.r, this.plot.clientHeight - MARGIN.t - MARGIN.b];
  }

  // From a row to pixels within the axes.
  get scales() {
    const [[left, right], [bottom, top]] = this.ranges, [width, height] = this.size, { x, y } = this.scene;
    return [(row) => ((x[row] - left) / (right - left)) * width, (row) => ((top - y[row]) / (top - bottom)) * height];
  }

  nearest(event) {
    if (!this.scene) return -1;
    const box = this.plot.getBoundingClientRect(), [across, down] = this.scales;
    const x = event.clientX - box.left - MARGIN.l, y = event.clientY - box.top - MARGIN.t;
    let found = -1, least = 12 ** 2;
    for (const layer of this.scene.layers) {
      for (const row of layer.isFaded ? [] : layer.rows) {
        const distance = (across(row) - x) ** 2 + (down(row) - y) ** 2;
        if (distance <= least) [found, least] = [row, distance];
      }
    }
    return found;
  }

  paint() {
    const [width, height] = this.size, [across, down] = this.scales, density = 2;
    const canvas = element("canvas", { width: width * density, height: height * density });
    const pen = canvas.getContext("2d", { willReadFrequently: true });
    pen.scale(density, density);
    for (const { rows, colour, alpha, radius, pointer } of this.scene.layers) {
      // Past a few points on one pixel, more would add nothing.
      const painted = new Uint8Array((width + 1) * (height + 1));
      Object.assign(pen, { fillStyle: colour, globalAlpha: alpha });
      for (const row of rows) {
        const x = across(row), y = down(row);
        if (!(x >= 0 && x <= width && y >= 0 && y <= height)) continue;
        const pixel = (y | 0) * (width + 1) + (x | 0);
        if (painted[pixel] > 1) continue;
        painted[pixel]++;
        pen.beginPath();
        if (pointer) for (const [dx, dy] of [[1, 0], [-1, 1], [-1, -1]]) pen.lineTo(x + dx * pointer * radius, y + dy * radius);
        else pen.arc(x, y, radius, 0, 2 * Math.PI);
        pen.fill();
      }
    }
    this.image = canvas.toDataURL();
    this.mark(this.marked);
  }

  // As many of the labels as fit without covering one another.
  annotations(labels) {
    const [width, height] = this.size, [across, down] = this.scales, taken = [];
    return labels.flatMap(([row, name]) => {
      const text = shorten(name, 20), length = 6.2 * text.length + 8, x = across(row), y = down(row);
      if (!(x >= 0 && x <= width && y >= 0 && y <= height)) return [];
      const side = x + length > width || (x < width / 2 && x > length) ? -1 : 1, centre = x + (side * length) / 2;
      if (taken.some((box) => Math.abs(box.y - y) < 13 && Math.abs(box.centre - centre) < (box.length + length) / 2)) return [];
      taken.push({ centre, y, length });
      return {
        x: this.scene.x[row], y: this.scene.y[row], text: literal(text), showarrow: false, borderpad: 0,
        xanchor: side > 0 ? "left" : "right", xshift: side * 6, font: { size: 10, color: INK },
        bgcolor: "rgba(255,255,255,0.65)",
      };
    });
  }

  // Rings the point of [row, text], if given.
  mark(marked) {
    this.marked = marked;
    const { x, y, titles, lines = [], labels = [] } = this.scene, rows = marked ? [marked[0]] : [];
    const [[left, right], [bottom, top]] = this.ranges;
    draw(this.plot, {
      traces: [...lines.map((line) => ({ mode: "lines", hoverinfo: "skip", ...line })), {
        mode: "markers", hoverinfo: "skip", x: rows.map((row) => x[row]), y: rows.map((row) => y[row]),
        marker: { size: 11, color: "rgba(0,0,0,0)", line: { color: INK, width: 1.8 } },
      }],
      xaxis: axis(titles[0], { range: [left, right], showgrid: false }),
      yaxis: axis(titles[1], { range: [bottom, top], showgrid: false }),
      images: [{
        source: this.image, xref: "x", yref: "y", x: left, y: top, sizex: right - left, sizey: top - bottom,
        sizing: "stretch", layer: "below",
      }],
      annotations: this.annotations(marked ? [marked, ...labels] : labels),
    });
    if (this.isListening) return;
    this.isListening = true;
    const zoom = (ranges) => setTimeout(() => {
      this.ranges = ranges;
      this.paint();
    });
    this.plot.on("plotly_relayout", (change) => {
      const { xaxis, yaxis } = this.plot.layout;
      if ("xaxis.range[0]" in change || "yaxis.range[0]" in change) zoom([[...xaxis.range], [...yaxis.range]]);
    });
    this.plot.on("plotly_doubleclick", () => setTimeout(() => zoom(this.whole)));
  }
}

// ---- Tables ----

// A column has `cells`, numbers or text, or else `levels` and each row's `codes`.
const cellOf = (column, row) => (column.levels ? column.levels[column.codes[row]] : column.cells[row]);
const isNumeric = (column) => ArrayBuffer.isView(column.cells);

function csvCell(value, isSingle) {
  if (typeof value === "number") return Number.isNaN(value) ? "" : isSingle ? +value.toPrecision(7) : value;
  // As in a written table, an apostrophe keeps a spreadsheet from calculating text.
  const text = /^\s*([=@].|[+-].*[\p{L}\p{N}(])/su.test(value) && Number.isNaN(+value) ? `'${value}` : value;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

// One page at a time of rows that can be searched, sorted and downloaded.
class Table {
  static PAGE = 12;

  constructor(holder, { choose, searched = () => {} }) {
    Object.assign(this, { choose, search: holder.querySelector("input"), table: element("table"), page: 0 });
    const turn = (by, label, ariaLabel) => element("button", {
      type: "button", ariaLabel, onclick: () => this.turnTo(this.page + by),
    }, label);
    this.pages = [element("span", { className: "count", role: "status" }), turn(-1, "‹", "Previous page"), turn(1, "›", "Next page")];
    holder.append(
      element("div", { className: "scrolls" }, this.table),
      element("div", { className: "controls pages" }, ...this.pages),
    );
    this.search.oninput = () => {
      this.update();
      searched();
    };
    holder.querySelector(".download").onclick = () => this.download();
  }

  // `order` lists the rows, `text(row)` is what a search looks in, `tone(row, column)` a cell's
  // class, and `name` the comparison.
  show(source) {
    this.source = source;
    this.update();
  }

  update() {
    const { order, text, columns } = this.source;
    // Several genes can be pasted, with commas between them.
    const terms = this.search.value.toLowerCase().split(/[,;\t]/).map((term) => term.trim()).filter(Boolean);
    this.isSearching = terms.length > 0;
    this.rows = order.filter((row) => !terms.length || terms.some((term) => text(row).includes(term)));
    const column = columns.find(({ name }) => name === this.sorted?.name);
    if (column) {
      const { sign } = this.sorted, collator = new Intl.Collator("en", { numeric: true });
      const isEmpty = (value) => value === "" || Number.isNaN(value);
      this.rows.sort((first, second) => {
        const a = cellOf(column, first), b = cellOf(column, second);
        return isEmpty(a) - isEmpty(b) || sign * (typeof a === "number" ? a - b : collator.compare(a, b)) || 0;
      });
    } else if (terms.length) {
      // TP53 comes before TP53BP1.
      const exact = new Set(this.rows.filter((row) => terms.some((term) => text(row).includes(`\n${term}\n`))));
      this.rows.sort((a, b) => exact.has(b) - exact.has(a));
    }
    this.turnTo(0);
  }

  reveal(row) {
    this.chosen = row;
    const place = this.rows.indexOf(row);
    this.turnTo(place < 0 ? this.page : Math.floor(place / Table.PAGE));
  }

  heading(column) {
    const sign = this.sorted?.name === column.name ? this.sorted.sign : 0;
    const onclick = () => {
      this.sorted = sign < 0 ? null : { name: column.name, sign: sign ? -1 : 1 };
      this.update();
    };
    return element("th", {
      className: isNumeric(column) ? "number" : "", ariaSort: ["descending", "none", "ascending"][sign + 1], onclick,
    }, element("button", { type: "button" }, column.title ?? column.name));
  }

  line(row) {
    const cells = this.source.columns.map((column) => {
      const value = cellOf(column, row), tone = this.source.tone(row, column);
      if (isNumeric(column)) return element("td", { className: `number ${tone}` }, format(value));
      return element("td", { className: tone, title: value.length > 24 ? value : "" }, value);
    });
    return element("tr", {
      tabIndex: 0, ariaSelected: row === this.chosen,
      onclick: () => this.choose(row), onkeydown: (event) => event.key === "Enter" && this.choose(row),
    }, ...cells);
  }

  turnTo(page) {
    this.page = page;
    const start = page * Table.PAGE, shown = this.rows.slice(start, start + Table.PAGE);
    this.table.replaceChildren(
      element("thead", {}, element("tr", {}, ...this.source.columns.map((column) => this.heading(column)))),
      element("tbody", {}, ...shown.map((row) => this.line(row))),
    );
    const [count, back, on] = this.pages, total = this.rows.length;
    count.textContent = total ? `${thousands(start + 1)}–${thousands(start + shown.length)} of ${thousands(total)}` : "No rows";
    back.disabled = page === 0;
    on.disabled = start + Table.PAGE >= total;
  }

  download() {
    const { columns, name, file } = this.source;
    const lines = this.rows.map((row) => [
      ...columns.map((column) => csvCell(cellOf(column, row), column.cells instanceof Float32Array)), csvCell(name),
    ]);
    const header = [...columns.map((column) => csvCell(column.name)), "comparison"];
    const href = URL.createObjectURL(new Blob([`${[header, ...lines].join("\n")}\n`], { type: "text/csv" }));
    element("a", { href, download: `${file.replace(/[^\p{L}\p{N}+.-]+/gu, "_").slice(0, 100)}.csv` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
}
