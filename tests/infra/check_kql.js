// Reads {name: query} as JSON, and prints what Microsoft's parser objects to in each.
require("@kusto/language-service-next/bridge");
require("@kusto/language-service-next/Kusto.Language.Bridge");

const { GlobalState, KustoCode, Symbols } = Kusto.Language;
const shared = "timestamp:datetime, operation_Id:string, customDimensions:dynamic";
const tables = Object.entries({
  traces: `(${shared}, message:string, severityLevel:int)`,
  customMetrics: `(${shared}, name:string, valueSum:real, valueCount:int)`,
}).map(([name, columns]) => Symbols.TableSymbol.From(columns).WithName(name));
const state = GlobalState.Default.WithDatabase(new Symbols.DatabaseSymbol.ctor("insights", tables));

const objections = {};
for (const [name, query] of Object.entries(JSON.parse(require("fs").readFileSync(0, "utf8")))) {
  const found = KustoCode.ParseAndAnalyze(query, state).GetDiagnostics();
  for (let index = 0; index < found.Count; index++) {
    (objections[name] ??= []).push(found.getItem(index).Message);
  }
}
console.log(JSON.stringify(objections));
