// Generated from clients/typescript by `make generated`. Apache-2.0, but for the notices at the end.
function n(e){setTimeout(async()=>{(await fetch(e,{method:"HEAD"}).catch(()=>{}))?.ok?location.reload():n(e)},1*1e3)}function o({target:e}){e instanceof HTMLScriptElement&&n(e.src),e instanceof HTMLLinkElement&&e.rel==="stylesheet"&&n(e.href),e instanceof SVGUseElement&&n(e.href.baseVal)}addEventListener("error",o,{capture:!0});

