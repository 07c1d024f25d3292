//! Versions in `pom.xml`.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use roxmltree::{Document, Node};

use super::{Dependency, Fault, Site, related};

/// How many properties one name may be made of. It ends a circle of them.
const MOST_SUBSTITUTIONS: usize = 16;

fn parse(text: &str) -> Result<Document<'_>, Fault> {
    crate::edit::xml::document(text).map_err(|error| Fault::syntax("XML", error))
}

fn child<'a>(node: Node<'a, 'a>, name: &str) -> Option<Node<'a, 'a>> {
    node.children().find(|child| child.has_tag_name(name))
}

/// An element's text, without comments and the space around it.
fn content(element: Node) -> String {
    let texts = element.children().filter(Node::is_text);
    let text: String = texts.filter_map(|node| node.text()).collect();
    text.trim().to_owned()
}

/// The names in each `${...}`.
fn references(text: &str) -> impl Iterator<Item = &str> {
    (text.split("${").skip(1)).filter_map(|rest| Some(rest.split_once('}')?.0))
}

/// The elements that bring an artifact into the build.
fn artifacts<'a>(document: &'a Document<'a>) -> impl Iterator<Item = Node<'a, 'a>> {
    document.descendants().filter(|node| {
        let parent = node.parent().map_or("", |parent| parent.tag_name().name());
        matches!(
            (parent, node.tag_name().name()),
            ("project", "parent")
                | ("dependencies", "dependency")
                | ("plugins", "plugin")
                | ("extensions", "extension")
                | ("annotationProcessorPaths", _)
        )
    })
}

pub fn uses(text: &str, word: &str) -> Result<bool, Fault> {
    let document = parse(text)?;
    let mut names = artifacts(&document).filter_map(|artifact| child(artifact, "artifactId"));
    Ok(names.any(|name| content(name).contains(word)))
}

pub fn sites(text: &str, dependency: &Dependency) -> Result<Vec<Site>, Fault> {
    let document = parse(text)?;
    let pom = Pom::new(document.root_element());
    let mut sites = Vec::new();
    let mut followed = HashSet::new();
    for artifact in artifacts(&document) {
        // With no version it is managed elsewhere.
        let Some(version) = child(artifact, "version") else {
            continue;
        };
        let (group, name) = pom.coordinates(artifact);
        if !dependency.is_artifact(&group, &name, artifact.range().start)? {
            continue;
        }
        let mut pending = vec![version];
        while let Some(element) = pending.pop() {
            let value = content(element);
            let whole = references(&value).find(|name| name.len() + "${}".len() == value.len());
            let Some(property) = whole else {
                sites.push(Site {
                    shared_with: (element != version)
                        .then(|| pom.stranger(element.tag_name().name(), &group))
                        .flatten(),
                    ..Site::new(span(element, &value)?, Some(&group))
                });
                continue;
            };
            let definitions = pom.definitions(property, element)?;
            if followed.insert((property.to_owned(), group.clone())) {
                pending.extend(definitions);
            }
        }
        if sites.is_empty() {
            let cause = "the version's properties refer to each other; give one of them a version";
            return Err(Fault::new(version.range().start, cause));
        }
    }
    Ok(sites)
}

/// Where an element's `value` is written.
fn span(element: Node, value: &str) -> Result<Range<usize>, Fault> {
    let source = element.document().input_text();
    let mut texts = element.children().filter(Node::is_text);
    let found = texts.find_map(|node| {
        let start = node.range().start + source[node.range()].find(value)?;
        // Text from an entity lies outside the element, and may be used elsewhere.
        (element.range().contains(&start)).then(|| start..start + value.len())
    });
    let cause = "the version is empty, escaped or in pieces; write one plain version there";
    found.ok_or_else(|| Fault::new(element.range().start, cause))
}

struct Pom<'a> {
    project: Node<'a, 'a>,
    /// The elements that define each property: the project's, then those of profiles.
    properties: HashMap<&'a str, Vec<Node<'a, 'a>>>,
}

impl<'a> Pom<'a> {
    fn new(project: Node<'a, 'a>) -> Self {
        let profiles = child(project, "profiles").into_iter();
        let owners = [project].into_iter();
        let owners = owners.chain(profiles.flat_map(|profiles| profiles.children()));
        let mut properties = HashMap::<_, Vec<_>>::new();
        for list in owners.filter_map(|owner| child(owner, "properties")) {
            for property in list.children().filter(Node::is_element) {
                let name = property.tag_name().name();
                properties.entry(name).or_default().push(property);
            }
        }
        Self {
            project,
            properties,
        }
    }

    /// Every definition of a property, one of which must always hold for `user`.
    fn definitions(&self, name: &str, user: Node) -> Result<&[Node<'a, 'a>], Fault> {
        let holds = |definition: &Node| {
            let owner = definition.ancestors().nth(2);
            owner.is_some_and(|owner| owner.range().contains(&user.range().start))
        };
        match self.properties.get(name) {
            Some(definitions) if definitions.iter().any(holds) => Ok(definitions),
            _ => Err(Fault::new(
                user.range().start,
                format!(
                    "the version is `${{{name}}}`, which this file's <properties> do not define; \
                     define it there, or move the version to the <dependencyManagement> of the \
                     file that does"
                ),
            )),
        }
    }

    /// The group and the name, with the properties that this file defines filled in.
    fn coordinates(&self, artifact: Node) -> (String, String) {
        let part = |name| child(artifact, name).map(|element| self.expand(content(element)));
        let group = part("groupId").unwrap_or_else(|| "org.apache.maven.plugins".to_owned());
        (group, part("artifactId").unwrap_or_default())
    }

    fn expand(&self, mut text: String) -> String {
        for _ in 0..MOST_SUBSTITUTIONS {
            let known = references(&text).find_map(|name| Some((name, self.lookup(name)?)));
            let Some((name, element)) = known else { break };
            text = text.replacen(&format!("${{{name}}}"), &content(element), 1);
        }
        text
    }

    fn lookup(&self, name: &str) -> Option<Node<'a, 'a>> {
        let inherited = |part| child(child(self.project, "parent")?, part);
        match name {
            "project.groupId" => child(self.project, "groupId").or_else(|| inherited("groupId")),
            "project.parent.groupId" => inherited("groupId"),
            "project.artifactId" => child(self.project, "artifactId"),
            _ => self.properties.get(name)?.first().copied(),
        }
    }

    /// The project itself, or an artifact unrelated to `group`, if its version uses `property`.
    fn stranger(&self, property: &str, group: &str) -> Option<String> {
        let mut dependents = HashMap::<_, Vec<_>>::new();
        for (name, definitions) in &self.properties {
            for definition in definitions {
                for used in references(&content(*definition)) {
                    dependents.entry(used.to_owned()).or_default().push(*name);
                }
            }
        }
        let (mut affected, mut pending) = (HashSet::new(), vec![property]);
        while let Some(name) = pending.pop() {
            affected.insert(name);
            pending.extend(dependents.remove(name).into_iter().flatten());
        }
        let is_affected = |node: &Node<'a, 'a>| {
            let version = child(*node, "version").map(content).unwrap_or_default();
            references(&version).any(|name| affected.contains(name))
        };
        if is_affected(&self.project) {
            return Some(self.coordinates(self.project).1);
        }
        let users = artifacts(self.project.document()).filter(is_affected);
        let mut users = users.map(|artifact| self.coordinates(artifact));
        let (other, name) = users.find(|(other, _)| !related(other, group))?;
        Some(format!("{other}:{name}"))
    }
}
