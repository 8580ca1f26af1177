// An OpenID provider on loopback that demands PKCE, and asks for a name but no password. It prints its address.
import { createServer } from "node:http";
import Provider from "../../../.tools/oidc/node_modules/oidc-provider/lib/index.js";

const { client, people, thinTokens } = JSON.parse(process.env.PROVIDER);
const server = createServer().listen(0, "127.0.0.1", () => {
  const issuer = `http://localhost:${server.address().port}`;
  const provider = new Provider(issuer, {
    clients: [client],
    pkce: { required: () => true },
    claims: { email: ["email", "email_verified"], profile: ["groups"] },
    conformIdTokenClaims: thinTokens,
    features: { devInteractions: { enabled: false } },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...people[sub] }) }),
  });
  const others = provider.callback();

  server.on("request", async (request, response) => {
    const url = new URL(request.url, issuer);
    if (!url.pathname.startsWith("/interaction/")) return others(request, response);
    const accountId = url.searchParams.get("person");
    if (accountId === null) return response.setHeader("content-type", "text/html").end("<form><input name=person></form>");
    if (!people[accountId]) return provider.interactionFinished(request, response, { error: "access_denied" });
    const grant = new provider.Grant({ accountId, clientId: client.client_id });
    grant.addOIDCScope("openid email profile");
    await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
  });
  console.log(`listening at ${issuer}`);
});
