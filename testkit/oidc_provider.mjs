// usage: node oidc_provider.mjs PORT   Any name signs in, and is its own only group.
import Provider from "oidc-provider";

const port = Number(process.argv[2]);
new Provider(`http://127.0.0.1:${port}`, {
  clients: [
    {
      client_id: "lymphlens",
      client_secret: "secret",
      redirect_uris: ["http://127.0.0.1/sign-in/oidc/callback"],
    },
  ],
  claims: { profile: ["name", "groups"] },
  conformIdTokenClaims: false,
  pkce: { required: () => true },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, name: "Test person", groups: [sub] }) }),
}).listen(port, "127.0.0.1");
