// A phone's photo has ten times the pixels that a search uses, and its network may be slow.
const MAX_SIDE = 1600;
const QUALITY = 0.9;

// On the computer that serves the page, the file itself is as quick, and can be found identical.
const isNear = () =>
  ["127.0.0.1", "localhost"].includes(location.hostname) && !matchMedia("(max-width: 46rem)").matches;

export async function shrunk(file) {
  // The server may well read what the browser cannot. A bitmap is upright.
  const bitmap = isNear() ? null : await createImageBitmap(file).catch(() => null);
  const scale = bitmap ? MAX_SIDE / Math.max(bitmap.width, bitmap.height) : 1;
  if (scale >= 1) return file;
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.ceil(side * scale));
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  const context = Object.assign(canvas.getContext("2d"), { fillStyle: "white", imageSmoothingQuality: "high" });
  context.fillRect(0, 0, width, height);
  context.drawImage(bitmap, 0, 0, width, height);
  bitmap.close();
  const blob = await new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", QUALITY));
  return blob && blob.size < file.size ? new File([blob], file.name) : file;
}
