// The page's addresses, which `vlactl open` makes too:
//
//   #/    #/jobs/ID[/TAB]    #/compare/ID,ID...    #/groups/NAME
//
// "token=TOKEN" may follow the "#". Browsers send no part of that to a server.

export const jobLink = (id, tab) => `#/jobs/${id}${tab ? `/${tab}` : ""}`;
export const compareLink = (ids) => `#/compare/${ids.join(",")}`;
export const groupLink = (name) => `#/groups/${name}`;

export function currentRoute() {
  const [, kind = "", subject = "", tab = ""] = location.hash.split("/");
  return { kind, subject, tab };
}

// Takes it out of the address bar, so that the address can be passed on.
export function takeToken() {
  const [, token, rest] = location.hash.match(/^#token=([^/]*)(.*)/) ?? [];
  if (token !== undefined) history.replaceState(null, "", `#${rest || "/"}`);
  return token;
}
