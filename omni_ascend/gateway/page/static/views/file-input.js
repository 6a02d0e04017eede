// The three ways in for a file: the picker, a drop and a paste.

import { byId } from "./dom.js";

export function onFiles(take) {
  const [picker, hint] = ["files", "drop-hint"].map(byId);
  byId("attach").onclick = () => picker.click();
  picker.onchange = () => {
    take([...picker.files]);
    picker.value = "";
  };

  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  document.ondragover = (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    hint.hidden = false;
  };
  hint.ondragleave = () => (hint.hidden = true);
  document.ondrop = (event) => {
    hint.hidden = true;
    if (!hasFiles(event)) return;
    event.preventDefault();
    take([...event.dataTransfer.files]);
  };

  byId("message").onpaste = (event) => {
    const { files, types } = event.clipboardData;
    // Office programs put a picture of the copied text beside the text itself.
    if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    take([...files]);
  };
}
