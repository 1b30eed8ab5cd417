// Reloads a page that has lost one of its files on the way, as soon as that file can be had. It is a script of its
// own, because the page's main one may be that file.

const RETRY_SECONDS = 1;

function reloadWith(address: string): void {
  setTimeout(async () => {
    const response = await fetch(address, { method: "HEAD" }).catch(() => undefined);
    if (response?.ok) location.reload();
    else reloadWith(address);
  }, RETRY_SECONDS * 1000);
}

function onError({ target }: Event): void {
  if (target instanceof HTMLScriptElement) reloadWith(target.src);
  if (target instanceof HTMLLinkElement && target.rel === "stylesheet") reloadWith(target.href);
  if (target instanceof SVGUseElement) reloadWith(target.href.baseVal);
}

addEventListener("error", onError, { capture: true });
