"""MySQL and MariaDB through PyMySQL, aiomysql, asyncmy, mysqlclient and the vendors' connectors."""

from bustriage.classification.categories import Category
from bustriage.classification.findings import Finding, Raised, Rules, classes, each
from bustriage.classification.rules.sql import by_sqlstate, coded

_NUMBERS = each(
    {
        Category.TRANSIENT_RESOURCE: """
            1020 1021 1037 1040 1041 1114 1135 1203 1205 1206 1213 1226 1412 1615 1637 3101 3572
        """,
        # 1290, 1792 and 1836 are read-only errors, which a failover causes.
        Category.TRANSIENT_SERVICE: "1047 1053 1290 1317 1792 1836 1927 3032",
        Category.TRANSIENT_NETWORK: """
            0 1042 1043 1152 1158 1159 1160 1161 2002 2003 2005 2006 2013 2026 2055 4031
        """,
        Category.TRANSIENT_TIMEOUT: "1969 3024",
        Category.PERMANENT_VALIDATION: """
            1048 1052 1054 1062 1064 1136 1146 1149 1153 1169 1216 1217 1264 1265 1292 1305 1364 1365 1366
            1406 1451 1452 1586 1690 3140 3819 4025
        """,
        Category.PERMANENT_AUTHORIZATION: "1044 1045 1130 1142 1143 1227 1370 1698 1820 1862 3118 4151",
        Category.PERMANENT_CONFIGURATION: "1046 1049 3159",
    }
)


def _by_number(raised: Raised) -> Finding | None:
    number = raised.get("errno", "args.0")
    if not isinstance(number, int) or number < 0:
        return None
    state = raised.get("sqlstate")
    # 42000 is also the state of errors that pass, such as a user's connection limit.
    category = _NUMBERS.get(str(number)) or by_sqlstate(None if state == "42000" else state)
    return coded(category, "mysql", number, raised.get("msg", "args.1") or "The connection is closed")


RULES: Rules = classes(
    "pymysql", {_by_number: "Error MySQLInterfaceError", Category.TRANSIENT_RESOURCE: "PoolError"}
)
