// The viewer: layers, gallery and review tools. It outlives Streamlit's reruns, and so does its view.

import * as L from "/leaflet/leaflet-src.esm.js";
import { button, element } from "./dom.js";
import { Pen } from "./pen.js";
import { place, places, Stage } from "./stage.js";

const FILLS = { heat: "Heat map", compartments: "Compartments", phenotype: "Phenotype" };
const MARKS = { outlines: "Outlines", cells: "Cells", "left-out": "Left out" };
const TOOLS = { tls: ["Add TLS", "TLS"], tumour: ["Draw tumour", "Tumour"], left_out: ["Leave out", "Necrosis"] };
const POWERS = [2, 10, 20, 40];
const GREY = "#6b7480";

const shown = new Set(JSON.parse(localStorage.getItem("layers")) ?? ["outlines", "cells", "left-out"]);
let current;

export function show({ data, parentElement, setTriggerValue }) {
  if (current?.data.slide !== data.slide || current.data.generation !== data.generation) {
    current?.remove();
    current = new Viewer(parentElement, data);
  } else if (current.root.parentElement !== parentElement) {
    parentElement.append(current.root);
  }
  current.send = (edit) => setTriggerValue("edit", { slide: data.slide, revision: data.revision, edit });
  current.update(data);
}

function strip() {
  const made = element("div", { onwheel: (event) => made.scrollBy(event.deltaY, 0) });
  return made;
}

class Viewer {
  toolbar = element("div", { className: "ll-toolbar" });
  legend = element("div", { className: "ll-legend" });
  powers = element("div", { className: "ll-powers" });
  gallery = element("div", { className: "ll-gallery" }, strip(), strip());
  drawn = { tls: [], tumour: [], left_out: [], has_pixels: true };
  measured = { bed: [], margin: [], nodes: [], hot_spots: [] };
  outlines = L.layerGroup();
  overlays = {};

  constructor(parent, data) {
    const canvas = element("div", { className: "ll-map", ariaLabel: "The slide" });
    const frame = element("div", { className: "ll-frame" }, canvas, this.legend, this.powers);
    this.root = parent.appendChild(element("div", { className: "ll-viewer" }, this.toolbar, frame, this.gallery));
    this.toolbar.hidden = this.gallery.hidden = !data.analysed;
    this.data = data;
    this.stage = new Stage(canvas, data);
    this.map = this.stage.map.on("zoomend", () => this.#drawControls());
    this.pen = new Pen(this.map, () => this.#pick(null));
    canvas.addEventListener("keydown", (event) => event.key === "h" && this.root.classList.add("ll-bare"));
    for (const end of ["keyup", "blur"]) canvas.addEventListener(end, () => this.root.classList.remove("ll-bare"));
  }

  remove() {
    this.map.remove();
    this.root.remove();
  }

  async update(data) {
    this.data = data;
    if (this.findings === data.findings) return this.#drawControls();
    this.findings = data.findings;
    for (const layer of Object.values(this.overlays)) layer.remove();
    this.overlays = {};
    this.#drawControls();
    await this.stage.firstView; // Loading the cells would slow it.
    for (const part of data.analysed ? ["drawn", "measured"] : ["drawn"]) {
      const response = await fetch(this.stage.url(part));
      if (!response.ok || this.findings !== data.findings || current !== this) return;
      this[part] = await response.json();
      this.#drawOutlines();
      this.#drawGallery();
      this.#drawControls();
    }
    this.isMeasured = true; // Sooner, waiting overlays would hold every connection.
    this.#drawControls();
  }

  #drawControls() {
    const toggles = (names) =>
      Object.entries(names).map(([name, label]) => button(label, () => this.#toggle(name), { ariaPressed: shown.has(name) }));
    const tools = Object.entries(TOOLS).map(([kind, [label]]) =>
      button(label, () => (this.tool === kind ? this.pen.stop() : this.#pick(kind)), { ariaPressed: this.tool === kind }),
    );
    const groups = this.data.analysed ? [toggles(FILLS), toggles(MARKS), this.data.editable ? tools : []] : [];
    this.toolbar.replaceChildren(...groups.map((group) => element("div", {}, ...group)));
    const zooms = POWERS.map((power) => {
      const zoom = this.stage.zoomAt(power);
      return button(`${power}×`, () => this.map.setZoom(zoom), { ariaPressed: Math.abs(this.map.getZoom() - zoom) < 0.05 });
    });
    this.powers.replaceChildren(button("Fit", this.stage.fit), ...zooms);
    this.#drawLayers();
    this.#drawLegend();
  }

  #toggle(name) {
    const wasShown = shown.delete(name);
    if (name in FILLS) Object.keys(FILLS).forEach((fill) => shown.delete(fill));
    if (!wasShown) shown.add(name);
    localStorage.setItem("layers", JSON.stringify([...shown]));
    this.#drawControls();
  }

  #pick(kind) {
    this.tool = kind;
    if (kind) this.pen.start(this.data.colours[TOOLS[kind][1]], (outline_um) => this.send({ action: "draw", kind, outline_um }));
    this.#drawControls();
  }

  #drawLayers() {
    const { um, cells_um, findings } = this.data;
    const options = { cells: { zIndex: 4, minZoom: Math.log2(um / cells_um) + 0.5 }, "left-out": { zIndex: 3, opacity: 0.5 } };
    for (const name of this.isMeasured && this.data.analysed ? [...Object.keys(FILLS), "left-out", "cells"] : []) {
      if (!this.overlays[name]) {
        const layer = this.stage.tiles(`overlay/${name}`, { className: "ll-overlay", zIndex: 2, opacity: 0.55, ...(name === "cells" && { opacity: 1 }), ...options[name] });
        this.overlays[name] = layer.setUrl(`${layer._url}&findings=${findings}`, true);
      }
      shown.has(name) ? this.overlays[name].addTo(this.map) : this.overlays[name].remove();
    }
    shown.has("outlines") ? this.outlines.addTo(this.map) : this.outlines.remove();
  }

  #drawLegend() {
    const { colours, keys, heat, hottest, analysed } = this.data;
    const swatch = (background, width = "") => element("i", { style: `background:${background};width:${width}` });
    const present = {
      TLS: this.drawn.tls.length,
      "Germinal centre": this.drawn.tls.some((tls) => tls.centres.length),
      Tumour: this.measured.bed.length,
      "Invasive margin": this.measured.margin.length,
      "Lymph node": this.measured.nodes.length,
    };
    const names = [
      ...(shown.has("outlines") ? Object.keys(present).filter((name) => present[name]) : []),
      ...["compartments", "phenotype"].flatMap((name) => (shown.has(name) ? keys[name] : [])),
      ...(shown.has("cells") && this.map.getZoom() >= this.overlays.cells?.options.minZoom ? keys.cells : []),
    ];
    const entries = analysed ? names.map((name) => element("span", {}, swatch(colours[name]), name[0].toUpperCase() + name.slice(1))) : [];
    if (analysed && shown.has("heat")) {
      entries.push(element("span", {}, "0 ", swatch(`linear-gradient(90deg,${heat})`, "5em"), `${hottest.toLocaleString("en")} lymphocytes/mm²`));
    }
    if (!this.drawn.has_pixels) entries.push(element("b", {}, "The slide's files are gone, so this is its overview."));
    const hint = element("b", {}, "Drag around the area, or click its corners and press Enter. Esc cancels.");
    this.legend.replaceChildren(...(this.tool ? [hint] : entries));
  }

  #drawOutlines() {
    const { colours } = this.data;
    this.map.closePopup();
    this.outlines.clearLayers();
    const trace = (rings, color, style = {}, casing = "#fff") => {
      L.polygon(places(rings), { color: casing, weight: 5, opacity: 0.85, fill: false, interactive: false }).addTo(this.outlines);
      return L.polygon(places(rings), { color, weight: 2.5, fill: false, interactive: false, ...style }).addTo(this.outlines);
    };
    const clickable = { fill: true, fillOpacity: 0, interactive: true };
    this.measured.margin.forEach((rings) => trace(rings, colours["Invasive margin"], { weight: 1 }, "transparent"));
    this.measured.bed.forEach((rings) => trace(rings, colours.Tumour));
    this.measured.nodes.forEach((rings) => trace(rings, colours["Lymph node"]));
    for (const [kind, title] of [["tumour", "Tumour, as drawn"], ["left_out", "Left out"]]) {
      this.drawn[kind].forEach((ring, index) => {
        const erase = () => this.#card(title, "", { Erase: { action: "erase", kind, index } });
        trace([ring], colours[TOOLS[kind][1]], { ...clickable, dashArray: "7 5" }).bindPopup(erase);
      });
    }
    this.shapes = new Map();
    for (const tls of this.drawn.tls) {
      const shape = trace(tls.outline, tls.counted ? colours.TLS : GREY, { ...clickable, dashArray: tls.counted ? null : "4 6" });
      this.shapes.set(tls.number, shape.bindPopup(() => this.#tlsCard(tls), { offset: [0, -4] }));
      if (tls.counted) tls.centres.forEach((rings) => trace(rings, colours["Germinal centre"], {}, "#000"));
      const icon = L.divIcon({ className: `ll-number ${tls.counted ? "" : "ll-rejected"}`, html: String(tls.number), iconSize: null });
      L.marker(topmost(tls), { icon, interactive: false, keyboard: false }).addTo(this.outlines);
    }
  }

  #tlsCard(tls) {
    const judge = (action) => ({ action, number: tls.number });
    const origin = tls.confidence === null ? "drawn" : `confidence ${tls.confidence.toFixed(2)}`;
    const maturity = tls.mature ? { "Call immature": judge("immature") } : { "Call mature": judge("mature") };
    const edits = tls.rejected ? { Restore: judge("restore") } : { Reject: judge("reject"), ...maturity };
    return this.#card(`TLS ${tls.number}`, `${tls.mm2.toFixed(3)} mm², ${verdict(tls)}, ${origin}`, edits);
  }

  #card(title, facts, edits) {
    const buttons = Object.entries(this.data.editable ? edits : {}).map(([label, edit]) =>
      button(label, () => (this.map.closePopup(), this.send(edit))),
    );
    return element("div", { className: "ll-card" }, element("b", {}, title), element("p", {}, facts), ...buttons);
  }

  #drawGallery() {
    const exhibit = (title, note, bounds, className, arrived) => {
      const { lat, lng } = bounds.getCenter();
      const side = 1.2 * Math.max(bounds.getEast() - bounds.getWest(), bounds.getNorth() - bounds.getSouth(), 200);
      const src = this.stage.url(`field/${[Math.min(side, 40000), lng, lat].map((um) => Math.max(Math.round(um), 0)).join("/")}`);
      const go = () => (this.map.closePopup(), this.stage.flyTo(bounds).once("moveend", arrived));
      const caption = element("span", {}, element("b", {}, title), note);
      return element("button", { className, onclick: go }, element("img", { loading: "lazy", alt: "", src }), caption);
    };
    const tls = this.drawn.tls.map((each) => {
      const bounds = this.shapes.get(each.number).getBounds();
      const open = () => this.shapes.get(each.number).openPopup(topmost(each));
      return exhibit(`TLS ${each.number}`, verdict(each), bounds, each.counted ? "" : "ll-rejected", open);
    });
    const spots = this.measured.hot_spots.map(({ x_um, y_um, per_mm2 }, index) => {
      const half = this.measured.hot_spot_um / 2;
      const bounds = L.latLngBounds(place([x_um - half, y_um - half]), place([x_um + half, y_um + half]));
      return exhibit(`Hot spot ${index + 1}`, `${Math.round(per_mm2).toLocaleString("en")} /mm²`, bounds, "ll-hot", () => {});
    });
    [tls, spots].forEach((exhibits, index) => this.gallery.children[index].replaceChildren(...exhibits));
  }
}

const topmost = (tls) => place(tls.outline[0].reduce((best, point) => (point[1] < best[1] ? point : best)));

function verdict({ rejected, counted, mature }) {
  if (!counted) return rejected ? "rejected" : "left out";
  return mature ? "mature" : "immature";
}
