// The viewer: its layers and review tools. It outlives Streamlit's reruns, and so does its view.

import { button, element } from "./dom.js";
import { emptyGallery, fillGallery } from "./gallery.js";
import { Outlines } from "./outlines.js";
import { Pen } from "./pen.js";
import { Stage } from "./stage.js";

const FILLS = { heat: "Heat map", compartments: "Compartments", phenotype: "Phenotype" };
const MARKS = { outlines: "Outlines", cells: "Cells", "left-out": "Left out" };
const TOOLS = { tls: ["Add TLS", "TLS"], tumour: ["Draw tumour", "Tumour"], left_out: ["Leave out", "Necrosis"] };
const POWERS = [2, 10, 20, 40];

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

class Viewer {
  toolbar = element("div", { className: "ll-toolbar" });
  legend = element("div", { className: "ll-legend" });
  powers = element("div", { className: "ll-powers" });
  gallery = emptyGallery();
  drawn = { tls: [], tumour: [], left_out: [], has_pixels: true };
  measured = { bed: [], margin: [], nodes: [], hot_spots: [] };
  overlays = {};

  constructor(parent, data) {
    const canvas = element("div", { className: "ll-map", ariaLabel: "The slide" });
    const frame = element("div", { className: "ll-frame" }, canvas, this.legend, this.powers);
    this.root = parent.appendChild(element("div", { className: "ll-viewer" }, this.toolbar, frame, this.gallery));
    this.toolbar.hidden = this.gallery.hidden = !data.analysed;
    this.data = data;
    this.stage = new Stage(canvas, data);
    this.map = this.stage.map.on("zoomend", () => this.#drawControls());
    const onEdit = (edit) => (this.map.closePopup(), this.send(edit));
    this.outlines = new Outlines(data.colours, data.editable ? onEdit : null);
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
      this.outlines.draw(this.drawn, this.measured);
      fillGallery(this.gallery, this.stage, this.outlines, this.drawn, this.measured);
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
    const own = {
      cells: { zIndex: 4, opacity: 1, minZoom: Math.log2(um / cells_um) + 0.5 },
      "left-out": { zIndex: 3 },
    };
    for (const name of this.isMeasured && this.data.analysed ? [...Object.keys(FILLS), ...Object.keys(own)] : []) {
      const options = { className: "ll-overlay", zIndex: 2, opacity: 0.55, ...own[name] };
      this.overlays[name] ??= this.stage.tiles(`overlay/${name}`, options, `&findings=${findings}`);
      shown.has(name) ? this.overlays[name].addTo(this.map) : this.overlays[name].remove();
    }
    shown.has("outlines") ? this.outlines.layer.addTo(this.map) : this.outlines.layer.remove();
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
}
