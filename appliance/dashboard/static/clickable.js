// Markup that the server has escaped. A plain click goes to Python; any other is the browser's.

export function show({ data, parentElement, setTriggerValue }) {
  const root =
    parentElement.querySelector(".ll-clickable") ??
    parentElement.appendChild(Object.assign(document.createElement("div"), { className: "ll-clickable" }));
  if (root.shown !== data) root.innerHTML = root.shown = data;
  root.onclick = (event) => {
    const target = event.target.closest("[data-action]");
    if (!target || event.ctrlKey || event.metaKey || event.shiftKey || String(getSelection())) return;
    event.preventDefault();
    setTriggerValue("click", { ...target.dataset });
  };
}
