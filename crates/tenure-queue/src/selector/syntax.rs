//! From words to an [`Expression`], by way of a SQL parser.
//!
//! The parser is given one word a line, with each identifier and literal replaced by its place among
//! the words. So a property may be called `order` or `group`, no other SQL can be written, and the
//! line of an error names a word. The parser does not recurse, and its tree is freed in one piece.

use sqlite3_parser::ast::{
    Cmd, Expr, Literal, OneSelect, Operator, ResultColumn, Stmt, UnaryOperator,
};
use sqlite3_parser::lexer::sql::{Error, Parser};
use sqlite3_parser::{Bump, FallibleIterator};

use super::expression::Expression;
use super::field::Field;
use super::pattern::Pattern;
use super::tokens::{Kind, Token};
use super::value::{Arithmetic, Number, Relation, Value};
use super::{SELECTOR_DEPTH, SelectorError, refuse};

type Checked<T = Expression> = Result<T, SelectorError>;

/// What is known of a value before there is a message.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sort {
    Condition,
    Number,
    Text,
}

#[derive(Clone, Copy)]
struct Checker<'a> {
    tokens: &'a [Token<'a>],
    depth: usize,
}

pub fn condition(tokens: &[Token<'_>]) -> Checked {
    if tokens.is_empty() {
        return Ok(Expression::Literal(Value::Boolean(true)));
    }
    let mut sql = "SELECT".to_owned();
    for (place, token) in tokens.iter().enumerate() {
        sql.push('\n');
        match token.kind {
            Kind::Grammar => sql.push_str(token.text),
            _ => sql.push_str(itoa::Buffer::new().format(place)),
        }
    }
    sql.push_str("\n;");
    let arena = Bump::new();
    let parsed = Parser::new(&arena, sql.as_bytes()).next();
    if let Ok(Some(Cmd::Stmt(Stmt::Select(select)))) = &parsed
        && let OneSelect::Select { columns: [ResultColumn::Expr(tree, None)], .. } =
            &select.body.select
    {
        return Checker { tokens, depth: 0 }.sorted(tree, Sort::Condition);
    }
    let Err(Error::ParserError(_, Some(position))) = &parsed else {
        return refuse("it is not one condition");
    };
    match tokens.get(position.line.saturating_sub(2)) {
        Some(token) => refuse(format!("{} is out of place", tenure_core::Escaped(token.text))),
        None => refuse("it ends too soon"),
    }
}

impl<'a> Checker<'a> {
    fn sorted(self, tree: &Expr<'_>, wanted: Sort) -> Checked {
        let expression = self.check(tree)?;
        match sort_of(&expression) {
            Some(found) if found != wanted => {
                refuse(format!("it has {} where {} belongs", found.name(), wanted.name()))
            }
            _ => Ok(expression),
        }
    }

    fn check(mut self, tree: &Expr<'_>) -> Checked {
        if let Some(token) = self.token(tree) {
            return match &token.kind {
                Kind::Literal(value) => Ok(Expression::Literal(value.clone())),
                Kind::LeastMagnitude => refuse(format!("{} is too large for a long", token.text)),
                _ => Ok(Expression::Field(Field::named(token.text))),
            };
        }
        self.depth += 1;
        if self.depth > SELECTOR_DEPTH {
            return refuse(format!("it is nested more than {SELECTOR_DEPTH} deep"));
        }
        match tree {
            Expr::Parenthesized(inner) if inner.len() == 1 => self.check(&inner[0]),
            Expr::Unary(operator, inner) => self.unary(operator, inner),
            Expr::Binary(_, Operator::And, _) => self.run(tree, Operator::And).map(Expression::All),
            Expr::Binary(_, Operator::Or, _) => self.run(tree, Operator::Or).map(Expression::Any),
            Expr::Binary(left, operator, right) => self.binary(left, operator, right),
            Expr::Between { lhs, not, start, end } => {
                let [tested, low, high] = [lhs, start, end].map(|it| self.sorted(it, Sort::Number));
                Ok(Expression::Between(Box::new([tested?, low?, high?]), *not))
            }
            Expr::InList { lhs, not, rhs: Some(list) } => {
                let list = list.iter().map(|item| self.string(item, "IN").map(str::to_owned));
                let test = Expression::In(self.field(lhs, "IN")?, list.collect::<Checked<_>>()?);
                Ok(negated_if(*not, test))
            }
            Expr::InList { .. } => refuse("the list of IN is empty"),
            Expr::Like { lhs, not, rhs, escape, .. } => {
                Ok(negated_if(*not, self.like(lhs, rhs, *escape)?))
            }
            Expr::Literal(Literal::Null) | Expr::NotNull(_) => {
                refuse("NULL is tested only with IS NULL or IS NOT NULL")
            }
            _ => refuse("a list or a keyword is out of place"),
        }
    }

    fn unary(self, operator: &UnaryOperator, inner: &Expr<'_>) -> Checked {
        let exact = |number| Expression::Literal(Value::Number(Number::Exact(number)));
        let sign = match (operator, self.token(inner).map(|token| &token.kind)) {
            (UnaryOperator::Not, _) => {
                return Ok(negated_if(true, self.sorted(inner, Sort::Condition)?));
            }
            (UnaryOperator::Negative, Some(Kind::LeastMagnitude)) => return Ok(exact(i64::MIN)),
            (UnaryOperator::Negative, _) => -1,
            _ => 1,
        };
        let sides = [exact(sign), self.sorted(inner, Sort::Number)?];
        Ok(Expression::Calculate(Arithmetic::Multiply, Box::new(sides)))
    }

    /// The parts of `a AND b AND …`, whose tree is as deep as the run is long.
    fn run(self, mut tree: &Expr<'_>, joint: Operator) -> Checked<Vec<Expression>> {
        let mut parts = Vec::new();
        while let Expr::Binary(left, operator, right) = tree
            && *operator == joint
        {
            parts.push(*right);
            tree = left;
        }
        parts.push(tree);
        parts.into_iter().rev().map(|part| self.sorted(part, Sort::Condition)).collect()
    }

    fn binary(self, left: &Expr<'_>, operator: &Operator, right: &Expr<'_>) -> Checked {
        let numbers = || -> Checked<_> {
            Ok(Box::new([self.sorted(left, Sort::Number)?, self.sorted(right, Sort::Number)?]))
        };
        let calculate = |arithmetic| Ok(Expression::Calculate(arithmetic, numbers()?));
        let order = |relation| Ok(Expression::Compare(relation, numbers()?));
        let equate = |relation| {
            Ok(Expression::Compare(relation, Box::new([self.check(left)?, self.check(right)?])))
        };
        match operator {
            Operator::Add => calculate(Arithmetic::Add),
            Operator::Subtract => calculate(Arithmetic::Subtract),
            Operator::Multiply => calculate(Arithmetic::Multiply),
            Operator::Divide => calculate(Arithmetic::Divide),
            Operator::Equals => equate(Relation::Equal),
            Operator::NotEquals => equate(Relation::Unequal),
            Operator::Less => order(Relation::Less),
            Operator::LessEquals => order(Relation::AtMost),
            Operator::Greater => order(Relation::Greater),
            Operator::GreaterEquals => order(Relation::AtLeast),
            Operator::Is | Operator::IsNot if matches!(right, Expr::Literal(Literal::Null)) => {
                let test = Expression::IsNull(self.field(left, "IS NULL")?);
                Ok(negated_if(*operator == Operator::IsNot, test))
            }
            _ => refuse("IS is followed only by NULL or NOT NULL"),
        }
    }

    fn like(self, tested: &Expr<'_>, pattern: &Expr<'_>, escape: Option<&Expr<'_>>) -> Checked {
        let escape = escape.map(|escape| self.string(escape, "ESCAPE")).transpose()?;
        let Ok(escape) = escape.map(str::parse).transpose() else {
            return refuse("ESCAPE takes one character");
        };
        let pattern = Pattern::new(self.string(pattern, "LIKE")?, escape)?;
        Ok(Expression::Like(self.field(tested, "LIKE")?, Box::new(pattern)))
    }

    fn token(self, tree: &Expr<'_>) -> Option<&'a Token<'a>> {
        let Expr::Literal(Literal::Numeric(place)) = tree else { return None };
        self.tokens.get(place.parse::<usize>().ok()?)
    }

    fn field(self, tree: &Expr<'_>, operator: &str) -> Checked<Field> {
        match self.check(tree)? {
            Expression::Field(field) => Ok(field),
            _ => refuse(format!("only an identifier comes before {operator}")),
        }
    }

    fn string(self, tree: &Expr<'_>, operator: &str) -> Checked<&'a str> {
        match self.token(tree).map(|token| &token.kind) {
            Some(Kind::Literal(Value::Text(text))) => Ok(text),
            _ => refuse(format!("{operator} takes only strings in single quotes")),
        }
    }
}

impl Sort {
    fn name(self) -> &'static str {
        match self {
            Self::Condition => "a condition",
            Self::Number => "a number",
            Self::Text => "a string",
        }
    }
}

fn sort_of(expression: &Expression) -> Option<Sort> {
    match expression {
        Expression::Field(_) => None,
        Expression::Literal(Value::Text(_)) => Some(Sort::Text),
        Expression::Literal(Value::Number(_)) | Expression::Calculate(..) => Some(Sort::Number),
        _ => Some(Sort::Condition),
    }
}

fn negated_if(is_negated: bool, test: Expression) -> Expression {
    if is_negated { Expression::Not(Box::new(test)) } else { test }
}
